use provision_lab::wait_until;
use provision_ssh::{LockBusy, LockRequest, RunError};

use super::*;

fn lock(name: &str) -> LockRequest {
    LockRequest { path: format!("/run/test/{name}"), holder: "me".into(), wait: Duration::ZERO }
}

fn until(lab: &Lab, condition: &str) {
    let holds = || Ok(lab.host(0).try_sh(condition)?.status.success().then_some(()));
    tokio::task::block_in_place(|| wait_until(condition, LONG, holds)).unwrap();
}

#[test]
fn scripts_finish_and_locks_go_when_the_controller_does() {
    with_lab(1, async |lab| {
        let (machine, dialer) = (lab.host(0), dialer(lab));
        machine
            .sh("useradd -m tty -g users; cp -r /home/ops/.ssh /home/tty; chown -R tty /home/tty")
            .unwrap();
        let sudoers = "tty ALL=(ALL) NOPASSWD: ALL\nDefaults:tty requiretty\n";
        machine.write("/etc/sudoers.d/tty", sudoers).unwrap();
        let users = ["root", "ops", "tty"];

        for user in users {
            let first = works(&dialer, &target(lab, 0, user)).await;
            let second = works(&dialer, &target(lab, 0, user)).await;
            let lock = lock(user);
            first.run_locked(&lock, "sleep 99 >/dev/null 2>&1 &", LONG).await.unwrap().unwrap();
            let busy = second.run_locked(&lock, "", LONG).await.unwrap();
            assert_eq!(busy, Err(LockBusy { holder: "me".into() }));
            first.close().await;
            assert!(!first.is_alive());

            let script = format!(
                "set -e; cd /run/test; : >{user}.up; until [ -e {user}.go ]; do sleep .05; done; seq 99999; : >{user}.done"
            );
            let running =
                tokio::spawn(async move { second.run_locked(&lock, &script, LONG).await });
            until(lab, &format!("test -e /run/test/{user}.up"));
            running.abort();
            until(lab, &format!("! pgrep -f '^sshd: {user}'"));
            until(lab, &format!("! flock -n /run/test/{user} true"));
            machine.sh(&format!(": >/run/test/{user}.go")).unwrap();
            until(lab, &format!("cd /run/test; test -e {user}.done; flock -n {user} true"));
        }

        // Now without a goodbye, in mid-upload, in mid-download and while a script is silent.
        let mut calls = Vec::new();
        for user in users {
            for work in ["up", "down", "quiet"] {
                let host = works(&dialer, &target(lab, 0, user)).await;
                let name = format!("{user}-{work}");
                host.run_locked(&lock(&name), "", LONG).await.unwrap().unwrap();
                let script =
                    format!("cd /run/test; : >{name}.up; until [ -e go ]; do sleep .2; done");
                calls.push(tokio::spawn(async move {
                    let result = match work {
                        "up" => {
                            let script = format!("{script}; cat >/dev/null; : >{name}.done");
                            host.run_with_input(
                                &script,
                                InputPace::Uneven,
                                tokio::io::repeat(0),
                                u64::MAX,
                                LONG,
                            )
                            .await
                        }
                        "down" => {
                            host.run(&format!("{script}; seq 999999; : >{name}.done"), LONG).await
                        }
                        _ => host.run(&format!("{script}; : >{name}.done"), LONG).await,
                    };
                    (result, host.is_alive())
                }));
            }
        }
        until(lab, "test $(ls /run/test/*-*.up | wc -l) = 9");
        machine.link_down().unwrap();
        machine.sh(": >/run/test/go").unwrap();
        for call in calls {
            assert_eq!(call.await.unwrap(), (Err(RunError::Lost), false));
        }
        until(
            lab,
            "for up in /run/test/*-*.up; do test -e ${up%up}done; flock -n ${up%.up} true; done",
        );
    });
}
