//! `apply --adopt`, planned for a cluster of the model's that is made to look like a stranger's.

use provision_inventory::{Backup, Cluster};
use provision_plan::state::{
    Api, ExistingEtcd, ExistingFiles, ExistingService, Host, HostObservation, Inputs, MemberStatus,
    Observation, Overrides, Process, Record, Timer,
};
use provision_plan::step::{Action, Consent, Plan};

use crate::run::{APPLY, Ending, Mishap};
use crate::simulation::Simulation;

struct ExistingCluster {
    sim: Simulation,
    seen: Observation,
}

impl ExistingCluster {
    fn new() -> Self {
        let mut sim = Simulation::empty(3, 0);
        sim.cluster.tls.enabled = false;
        assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
        let mut existing = Self { seen: sim.world.observe(&sim.cluster), sim };
        for member in ["m1", "m2", "m3"] {
            let host = existing.host(member);
            let flags = host.current.take().unwrap().flags;
            let files = vec!["/etc/systemd/system/etcd.service".parse().unwrap()];
            let existing_files =
                ExistingFiles { version: host.version(), files, ..ExistingFiles::default() };
            let old = ExistingService {
                storage: flags.storage(),
                flags,
                existing_files,
                ..Default::default()
            };
            host.existing_etcd = Some(ExistingEtcd::Service(Box::new(old)));
            host.status.process = Process::Running { pid: 1, generation: None, job_pending: false };
            (host.record, host.had_wal) = (None, false);
        }
        existing
    }

    fn host(&mut self, member: &str) -> &mut Host {
        let mut hosts = self.seen.hosts.iter_mut();
        let Some((_, HostObservation::Seen(host))) = hosts.find(|(id, _)| id.0 == member) else {
            panic!()
        };
        host
    }

    fn old(&mut self, member: &str) -> &mut ExistingService {
        let Some(ExistingEtcd::Service(old)) = &mut self.host(member).existing_etcd else {
            panic!()
        };
        old
    }

    fn with_flag(mut self, name: &str, value: &str) -> Self {
        self.old("m2").flags.0.insert(name.into(), value.into());
        self
    }

    fn with_inventory(mut self, edit: impl FnOnce(&mut Cluster)) -> Self {
        edit(&mut self.sim.cluster);
        self
    }

    fn plan(&mut self) -> Result<Plan, String> {
        let (run_inputs, overrides) =
            (&self.sim.run_inputs(), &Overrides { adopt: true, ..Overrides::default() });
        let inputs = Inputs { cluster: &self.sim.cluster, seen: &self.seen, overrides, run_inputs };
        APPLY.plan(inputs).map_err(|refusal| format!("{refusal}; {}", refusal.hint()))
    }

    #[track_caller]
    fn assert_refused(mut self, words: &str) {
        let refusal = self.plan().unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

fn first_record(plan: &Plan) -> Record {
    let mut actions = plan.steps.iter().map(|step| &step.action);
    actions
        .find_map(
            |action| if let Action::Record(action) = action { Some(*action.clone()) } else { None },
        )
        .unwrap()
}

#[test]
fn the_snapshot_comes_first_and_nothing_but_its_adoption_disturbs_a_member() {
    let mut existing = ExistingCluster::new();
    let plan = existing.plan().unwrap();
    assert_eq!(plan.steps[0].id.0, "m1/snapshot");
    assert!(plan.steps[1..].iter().all(|step| !step.needs.is_empty()));
    let disruptive = plan.steps.iter().filter(|step| step.action.effects().takes_vote);
    let disruptive: Vec<_> = disruptive.map(|step| step.id.0.as_str()).collect();
    assert_eq!(disruptive, ["m1/take-over", "m2/take-over", "m3/take-over"]);
    assert_eq!((plan.consents().len(), &plan.warnings), (0, &Vec::new()));
    assert_eq!(plan.cluster_id, Some(existing.host("m1").data.present().unwrap().cluster_id));
}

#[test]
fn the_inventory_has_to_describe_the_cluster_that_runs() {
    let refused = |edit: fn(&mut Cluster), words| {
        ExistingCluster::new().with_inventory(edit).assert_refused(words)
    };
    refused(
        |inventory| inventory.etcd.version = "3.6.5".parse().unwrap(),
        "set `etcd.version: 3.5.32`",
    );
    refused(
        |inventory| inventory.etcd.peer_port = 2390,
        "known to its peers as http://192.0.2.1:2380",
    );
    refused(|inventory| inventory.tls.enabled = true, "set `tls.enabled: false`");
    refused(
        |inventory| inventory.members[1].data_dir = "/srv/etcd".parse().unwrap(),
        "`data_dir: /var/lib/etcd`",
    );
    refused(
        |inventory| inventory.members[1].wal_dir = "/srv/wal".parse().ok(),
        "remove its wal_dir",
    );

    let mut existing =
        ExistingCluster::new().with_inventory(|inventory| drop(inventory.members.pop()));
    existing.seen.hosts.pop_last();
    existing.assert_refused("a member that the inventory lacks: m3");
}

#[test]
fn what_could_not_be_put_back_or_carried_over_is_refused() {
    ExistingCluster::new()
        .with_flag("force-new-cluster", "True")
        .assert_refused("would evict the others");
    let mixed = ExistingCluster::new().with_flag("listen-client-urls", "https://192.0.2.2:2379");
    mixed.assert_refused("TLS on only one of its two ports");

    let refused = |change: fn(&mut ExistingCluster), words| {
        let mut existing = ExistingCluster::new();
        change(&mut existing);
        existing.assert_refused(words);
    };
    refused(
        |existing| existing.old("m3").existing_files.version = "3.3.25".parse().ok(),
        "upgrade it to 3.4",
    );
    refused(|existing| existing.old("m3").locks_us_out = true, "auth disable");
    refused(
        |existing| existing.host("m3").status.api = Api::NotReady("timed out".into()),
        "m3 runs but does not",
    );
    refused(|existing| existing.host("m3").existing_etcd = None, "m3 runs no etcd");
    refused(
        |existing| existing.old("m3").storage.as_mut().unwrap().wal = "/wal-disk".parse().unwrap(),
        "move the files to /wal-disk/wal",
    );
}

#[test]
fn a_database_beyond_the_inventorys_quota_would_stop_all_writes() {
    let mut existing = ExistingCluster::new().with_flag("quota-backend-bytes", "8589934592");
    let Api::Answered(report) = &mut existing.host("m2").status.api else { panic!() };
    report.db_size = 3 << 30;
    existing.assert_refused("add `quota-backend-bytes: 8589934592`");
}

#[test]
fn each_listener_and_setting_that_is_lost_or_opened_is_told() {
    let plan = ExistingCluster::new()
        .with_flag("listen-client-urls", "http://localhost:2379,http://0.0.0.0:4001,unix://s:0")
        .with_flag("listen-metrics-urls", "http://127.0.0.1:2381")
        .with_flag("max-txn-ops", "999")
        .plan()
        .unwrap();
    let lost = "clients can no longer use http://0.0.0.0:4001, unix://s:0";
    assert_eq!(plan.consents()[&Consent::Cutoff], [lost]);
    assert_eq!(
        plan.warnings,
        [
            "these flags are lost, unless you add them to etcd.settings: max-txn-ops",
            "m2 begins to listen without TLS at http://192.0.2.2:2379",
            "metrics are no longer served at http://127.0.0.1:2381",
        ]
    );
}

#[test]
fn a_timer_that_runs_ends_only_with_consent_or_a_schedule_in_its_place() {
    let with_timer = |runs| {
        let mut existing = ExistingCluster::new();
        for member in ["m1", "m2"] {
            let timer = Timer { name: "backup-etcd.timer".into(), enabled: runs, active: runs };
            existing.old(member).existing_files.timers.push(timer);
        }
        existing
    };
    assert_eq!(
        with_timer(true).plan().unwrap().consents()[&Consent::Delete],
        ["backup-etcd.timer stops, and the inventory has no `backup.schedule` in its place"]
    );
    assert_eq!(with_timer(false).plan().unwrap().consents().len(), 0);
    let dir = "/var/backups/etcd".parse().unwrap();
    let backup = Backup { schedule: "daily".into(), keep: 7, dir, after: None };
    let mut replaced = with_timer(true).with_inventory(|inventory| inventory.backup = Some(backup));
    assert_eq!(replaced.plan().unwrap().consents().len(), 0);
}

#[test]
fn a_run_that_died_between_two_units_goes_on_from_the_record() {
    let mut existing = ExistingCluster::new();
    let record = first_record(&existing.plan().unwrap());
    for (member, listed) in ["m1", "m2", "m3"].into_iter().zip(&record.members) {
        existing.host(member).record = Some(Record { slot: listed.slot.clone(), ..record.clone() });
    }
    let existing_files = existing.old("m2").existing_files.clone();
    (existing.host("m2").existing_etcd, existing.host("m2").status) = (None, MemberStatus::STOPPED);

    let plan = existing.plan().unwrap();
    let step = plan.steps.iter().find(|step| step.id.0 == "m2/take-over").unwrap();
    assert!(
        matches!(&step.action, Action::Adopt(old) if old.existing_files.files == existing_files.files)
    );
    assert!(plan.steps.iter().all(|step| !matches!(step.action, Action::Start { .. })));

    existing
        .with_inventory(|inventory| inventory.etcd.peer_port = 2390)
        .assert_refused("m1 is known to its peers");
}
