use provision_plan::state::{
    Agreement, Alarm, Client, ClusterId, Content, EtcdMember, Founding, Intent, MemberId, Origin,
    Rebuild,
};

use super::*;

const ALL: [&str; 3] = ["a", "b", "c"];

fn stale_data(spoil: impl FnOnce(&mut Facts)) -> Facts {
    let mut facts = Facts::healthy();
    spoil(&mut facts);
    facts
}

fn in_records(change: impl Fn(&mut Record)) -> Facts {
    stale_data(|facts| {
        ALL.iter().for_each(|name| change(facts.host(name).record.as_mut().unwrap()))
    })
}

/// Changes the member list, and the place of b in it.
fn in_lists(change: impl Fn(&mut Vec<EtcdMember>, usize)) -> Facts {
    stale_data(|facts| {
        for name in ALL {
            let members = &mut facts.report(name).members;
            let b = members.iter().position(|member| member.name == "b").unwrap();
            change(members, b);
        }
    })
}

#[test]
fn hosts() {
    stale_data(|facts| facts.lose_host("b", Stage::Sudo)).check(&["ssh-unreachable b"]);
    stale_data(|facts| facts.lose_host("b", Stage::Inspection)).check(&["host-unusable b"]);
    stale_data(|facts| facts.readings("b").failure = Some("lost".into()))
        .check(&["host-unusable? b"]);
    stale_data(|facts| facts.host("b").machine = facts.host("a").machine.clone())
        .check(&["duplicate-host b"]);
    stale_data(|facts| facts.host("b").data = facts.host("a").data.clone()).check(&[
        "duplicate-host b",
        "name-mismatch b",
        "name-mismatch?",
    ]);
    stale_data(|facts| facts.report("b").version = "3.5.1".parse().ok()).check(&["version-risk?"]);
}

#[test]
fn certificates_of_members() {
    let spoilers: [fn(&mut Leaf); 5] = [
        |leaf| leaf.signer = None,
        |leaf| leaf.signer = Some("untrusted".into()),
        |leaf| leaf.sans.clear(),
        |leaf| leaf.server_auth = false,
        |leaf| leaf.not_before = NOW + DAY,
    ];
    for spoil in spoilers {
        stale_data(|facts| spoil(facts.peer_leaf("b"))).check(&["cert-invalid b"]);
    }
    let source = "198.51.100.2".parse().ok();
    stale_data(|facts| facts.links("ba").for_each(|link| link.source = source))
        .check(&["cert-invalid b"]);
    stale_data(|facts| facts.peer_leaf("b").not_after = NOW + DAY).check(&["cert-expiring? b"]);

    let expired = stale_data(|facts| {
        for name in ALL {
            facts.peer_leaf(name).not_after = NOW;
            facts.lose_leader(name);
        }
    });
    expired.check(&["cert-expired a", "> quorum-lost", "cert-expired b", "cert-expired c"]);
}

#[test]
fn certificates_of_clients_and_the_ca() {
    let client = |days| {
        let client =
            Client { not_before: 0, not_after: NOW + days * DAY, signer: "assumed".into() };
        in_records(|record| drop(record.clients.insert("app".into(), client.clone())))
    };
    client(60).check(&[]);
    client(10).check(&["cert-expiring?"]);
    let findings = client(-3).check(&["cert-expired"]);
    assert_eq!(findings[0].message, "the client certificate app expired 3 days ago");
    assert_eq!(cause_of_ill_health(&findings), None);
    in_records(|record| record.authorities[0].not_after = NOW + DAY).check(&["cert-expiring?"]);
}

#[test]
fn disks() {
    let free = |bytes| {
        stale_data(|facts| {
            facts.report("b").db_size = 90 << 20;
            facts.report("b").db_size_in_use = 90 << 20;
            facts.host("b").volumes.values_mut().for_each(|volume| volume.free_bytes = bytes);
        })
    };
    free(10 << 20).check(&["disk-full b"]);
    free(100 << 20).check(&["disk-full? b"]);
    stale_data(|facts| {
        facts.readings("b").file_systems = [("/var/lib/etcd".into(), "nfs".into())].into()
    })
    .check(&["disk-network? b"]);
    stale_data(|facts| facts.readings("b").sync_write = Some(Duration::from_millis(9))).check(&[]);
    let slow = stale_data(|facts| {
        let active_peers = ALL.map(|name| facts.report(name).member_id).into();
        let wal_fsync = Some(Duration::from_millis(16));
        facts.readings("b").metrics =
            Some(Metrics { active_peers, wal_fsync, backend_commit: None });
    });
    slow.check(&["disk-slow? b"]);
}

#[test]
fn databases() {
    let sized = |total: u64, used: u64| {
        stale_data(|facts| {
            (facts.report("b").db_size, facts.report("b").db_size_in_use) =
                (total << 20, used << 20)
        })
    };
    sized(60, 1).check(&[]);
    sized(600, 100).check(&["fragmented? b"]);
    sized(1900, 1900).check(&["nospace? b"]);
    let mut full = sized(2048, 2048);
    full.report("a").alarms.insert(Alarm::NoSpace);
    full.check(&["nospace b"]);

    let hashed = |hashes: [u32; 3]| {
        let keys = hashes.map(|hash| Content::Keys {
            behind: 0,
            revision: 9,
            count: None,
            hash: Some(hash),
        });
        let contents = ALL.map(id).into_iter().zip(keys).collect();
        stale_data(|facts| {
            facts.seen.agreement = Agreement { contents, voters: 3, ..Agreement::default() }
        })
    };
    hashed([1, 2, 1]).check(&["corrupt b"]);
    hashed([1, 2, 3]).check(&["corrupt"]);
    hashed([1, 1, 1]).check(&[]);
    stale_data(|facts| _ = facts.report("a").alarms.insert(Alarm::Corrupt)).check(&["corrupt"]);
}

#[test]
fn data() {
    let wiped = |names: &[&str]| {
        stale_data(|facts| {
            for name in names {
                facts.stop(name);
                facts.host(name).data = provision_plan::state::Fact::Absent;
                facts
                    .host(name)
                    .volumes
                    .values_mut()
                    .for_each(|dir| (dir.has_database, dir.has_log) = (false, false));
            }
        })
    };
    let mut facts = wiped(&["b"]);
    assert!(facts.check(&["data-lost b", "> member-down b"])[0].fix.contains("`apply`"));
    facts
        .host("b")
        .volumes
        .values_mut()
        .for_each(|volume| volume.unmounted = Some("/var/lib".into()));
    facts.check(&["data-unmounted b", "> member-down b"]);

    let mut facts = wiped(&["b", "c"]);
    facts.lose_leader("a");
    let expected =
        ["data-lost b", "> member-down b", "> quorum-lost", "data-lost c", "> member-down c"];
    assert_eq!(facts.check(&expected)[0].command, Some(vec!["recover".into()]));

    let foreign = stale_data(|facts| {
        facts.stop("b");
        let provision_plan::state::Fact::Present(data) = &mut facts.host("b").data else {
            panic!()
        };
        data.cluster_id = ClusterId(1);
    });
    foreign.check(&["cluster-id-mismatch b", "> member-down b"]);
}

#[test]
fn the_member_list() {
    let mut removed = in_lists(|members, b| drop(members.remove(b)));
    removed.stop("b");
    removed.check(&["member-removed b", "> member-down b"]);

    in_lists(|members, b| members[b].peer_url.as_mut().unwrap().port = 1)
        .check(&["name-mismatch b"]);
    in_lists(|members, b| members[b].name = "old".into()).check(&["name-mismatch? b"]);
    in_records(|record| record.cluster = "other".parse().unwrap()).check(&["name-mismatch"]);

    let stranger = |learner| {
        let (id, peer_url) = (MemberId(1), "https://192.0.2.9:2380".parse().ok());
        let stranger = EtcdMember { id, name: String::new(), peer_url, started: false, learner };
        in_lists(|members, _| members.push(stranger.clone()))
    };
    stranger(true).check(&["learner-stuck"]);
    stranger(false).check(&["name-mismatch"]);

    let mut joining = in_lists(|members, b| members[b].learner = true);
    joining.report("b").learner = true;
    joining.check(&["learner-stuck b"]);
    joining.cut("ab cb", Reach::Dropped).check(&["peer-unreachable b", "> learner-stuck b"]);
}

#[test]
fn members_that_are_down() {
    let mut facts = stale_data(|facts| facts.stop("b"));
    facts.check(&["member-down b"]);
    facts.audit = vec![
        Finding::new(Code::ShellRc, Severity::Warning, Some(&id("a")), "", ""),
        Finding::new(Code::PortInUse, Severity::Error, Some(&id("b")), "", ""),
    ];
    facts.check(&["port-in-use b", "> member-down b", "shell-rc? a"]);
    facts.audit.clear();
    facts.host("b").held = true;
    facts.check(&["member-down? b"]);

    Facts::changing(Some("abc"), inventory("abcd", "")).check(&["member-down? d"]);
}

#[test]
fn the_quorum_is_lost_only_if_a_member_says_so() {
    let mut facts =
        stale_data(|facts| ["b", "c"].iter().for_each(|name| facts.lose_host(name, Stage::Route)));
    facts.check(&["ssh-unreachable b", "ssh-unreachable c"]);
    facts.lose_leader("a");
    facts.check(&["ssh-unreachable b", "ssh-unreachable c", "quorum-lost"]);
}

#[test]
fn elections_and_unfinished_work() {
    stale_data(|facts| facts.readings("a").journal.elections_won = 3).check(&[]);
    stale_data(|facts| facts.readings("a").journal.elections_won = 4).check(&["leader-flapping?"]);

    in_records(|record| record.intent = Some(Intent::RotateCa { finish: false }))
        .check(&["unfinished?"]);
    let mut facts = in_records(|record| record.intent = Some(Intent::Reset { data_only: false }));
    facts.stop("b");
    assert!(
        facts.check(&["unfinished", "> member-down b"])[0].fix.ends_with("`reset` to finish it")
    );
}

#[test]
fn the_old_data_of_an_unfinished_rebuild_is_no_fault_of_its_own() {
    let facts = in_records(|record| {
        let founding = Founding { token: "new".into(), founders: Default::default() };
        let previous = record.cluster_id.replace(founding.cluster_id());
        let origin = Origin::Survivor { member: "a".into() };
        record.intent = Some(Intent::Rebuild(Rebuild {
            founding,
            origin,
            previous,
            revision: None,
            before: None,
            abandoned: false,
        }));
    });
    facts.check(&["unfinished"]);
}
