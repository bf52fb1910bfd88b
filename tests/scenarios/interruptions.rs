//! Any run can die at any instant, and the same command finishes the job.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_first_apply_is_killed_after_each_step() -> Result<()> {
    let world = World::new(3, 3)?;
    let killed_after = world.kill_after_each_step("apply", || {});
    assert!(
        killed_after.contains("create-ca") && killed_after.contains("verify"),
        "{killed_after:?}"
    );
    world.assert_healthy();
    assert_eq!(world.apply("").done(), [""; 0]);
    Ok(())
}

#[test]
fn an_upgrade_is_killed_after_each_step_and_at_random() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_release(&Release::v3_4()?);
    world.kill_at_random("apply", 1, 6, Duration::from_millis(2500));
    Writer::during(&world, || {
        world.set_release(&Release::v3_5_old()?);
        let killed_after = world.kill_after_each_step("apply --yes", || {});
        assert!(killed_after.iter().any(|step| step.ends_with("/restart")), "{killed_after:?}");
        world.assert_healthy();
        world.set_release(&Release::v3_5()?);
        world.kill_at_random("apply", 2, 8, Duration::from_millis(3000));
        Ok(())
    })?;
    world.assert_healthy();
    assert_eq!(world.apply("").done(), [""; 0]);
    Ok(())
}

#[test]
fn growing_and_shrinking_are_killed_after_each_step_and_at_random() -> Result<()> {
    let world = World::new(4, 2)?;
    let bare = world.files();
    world.apply("");
    Writer::during(&world, || {
        world.set_members(1..3);
        let plan = world.run("plan --format json").exits(0).steps();
        let killed_after = world.kill_after_each_step("apply --yes", || {});
        // A late kill lets the next request through, whose step then never reports as done.
        for change in ["etcd3/add-learner", "etcd1/remove-member"] {
            let index = plan.iter().position(|step| step == change).unwrap();
            let this_or_next = &plan[index..=index + 1];
            assert!(
                this_or_next.iter().any(|step| killed_after.contains(step)),
                "{killed_after:?}"
            );
        }
        world.assert_healthy();
        world.set_members(2..4);
        world.kill_at_random("apply --yes", 3, 8, Duration::from_millis(4000));
        Ok(())
    })?;
    world.assert_healthy();
    assert_eq!(world.apply("").done(), [""; 0]);
    assert_eq!(world.files()[..2], bare[..2]);
    Ok(())
}

/// A task that runs while its member is stopped holds the roll at a known point.
#[test]
fn a_roll_stops_when_a_second_member_a_link_or_a_host_fails() -> Result<()> {
    let world = World::running(3, 3)?;
    let pause_in_a_roll = |round: u32| -> Result<(std::process::Child, usize)> {
        let run =
            format!("touch /run/began-{round}; until [ -e /etc/go-{round} ]; do sleep 0.05; done");
        world.write(
            "pause.yaml",
            &json!({"tasks": [{"id": "pause", "restarts": true, "command": {"run": run}}]})
                .to_string(),
        );
        world.edit(|inventory| inventory["playbooks"] = json!(["pause.yaml"]));
        let apply = world.spawn("apply");
        let began =
            |index: &usize| world.host(*index).exists(format!("/run/began-{round}")).unwrap();
        let paused =
            wait_until("a member is being restarted", DEADLINE, || Ok((0..3).find(began))).unwrap();
        Ok((apply, paused))
    };
    let resume = |round: u32| {
        world.lab.hosts().iter().try_for_each(|host| host.write(format!("/etc/go-{round}"), ""))
    };
    let outcome = |apply: std::process::Child| {
        Run::from_output("apply".into(), &apply.wait_with_output().unwrap())
    };

    let (apply, paused) = pause_in_a_roll(1)?;
    let (second, third) = ((paused + 1) % 3, (paused + 2) % 3);
    world.host(second).sh("chmod 0 /opt/etcdctl-provision/etcd/*/etcd; systemctl stop etcd")?;
    let pid = world.pids([third]);
    resume(1)?;
    outcome(apply).exits(1).says(&format!("etcd{}", second + 1)).says("2 of 3 members serve");
    assert_eq!(world.pids([third]), pid, "the last healthy member was restarted");
    // A rollback may have left it to systemd, which would start it while the repair is under way.
    world.host(second).sh("systemctl stop etcd")?;
    world.apply("");

    Writer::during(&world, || {
        let (apply, paused) = pause_in_a_roll(2)?;
        world.host(paused).power_off()?;
        outcome(apply).exits(1).says("connection").says("2 of 3 members serve");
        resume(2)?;
        world.host(paused).power_on()?;
        world.await_healthy()?;
        world.apply("");

        let (apply, paused) = pause_in_a_roll(3)?;
        world.host(paused).drop_inbound(22, None)?;
        outcome(apply).exits(1).says(&format!("etcd{} cannot be reached", paused + 1));
        resume(3)?;
        world.host(paused).clear_rules()?;
        world.run("apply --lock-timeout 40s").exits(0);
        Ok(())
    })?;
    world.assert_healthy();
    Ok(())
}
