//! The runner under the two shells that serve as /bin/sh, without SSH.

use std::{fs, path::Path, process::Stdio};

use tokio::process::{Child, Command};

use super::*;
use crate::InputPace::{Steady, Uneven};
use crate::start;

const SHELLS: [&str; 2] = ["dash", "bash --posix"];
const LONG: Duration = Duration::from_secs(60);

async fn spawn(shell: &str) -> Child {
    // As sshd does, since these tests may have been started by nohup.
    let mut child = Command::new("env")
        .args([
            "--default-signal=HUP",
            "sh",
            "-c",
            &start::command_line().replace("/bin/sh", shell),
        ])
        .env("ETCDCTL_ENDPOINTS", "elsewhere")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        // The runner hangs up on its whole process group.
        .process_group(0)
        .spawn()
        .unwrap();
    child.stdin.as_mut().unwrap().write_all(&start::block(start::RUNNER)).await.unwrap();
    child
}

async fn session(shell: &str) -> Session {
    let mut child = spawn(shell).await;
    Session::new(tokio::io::join(child.stdout.take().unwrap(), child.stdin.take().unwrap()), None)
}

async fn stdout(session: &Session, script: &str) -> String {
    String::from_utf8(session.run(script, LONG).await.unwrap().stdout).unwrap()
}

async fn appears(file: &Path) {
    let wait = async {
        while !file.exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(LONG, wait).await.unwrap();
}

fn lock(folder: &Path, holder: &str, wait: Duration) -> LockRequest {
    LockRequest { path: format!("{}/a b/lock", folder.display()), holder: holder.into(), wait }
}

fn every_byte(len: usize) -> Vec<u8> {
    (0..=255).chain([0]).cycle().take(len).collect()
}

#[tokio::test]
async fn scripts_start_clean_and_leave_nothing_behind() {
    for shell in SHELLS {
        let session = session(shell).await;
        let script = "printf 'a\\0b\\n\\n'; printf 'é\\n' >&2; cd /usr; umask 0; x=1; exit 7";
        let output = session.run(script, LONG).await.unwrap();
        assert_eq!((output.status, &*output.stdout, &*output.stderr), (7, &b"a\0b\n\n"[..], "é\n"));
        let state = "cat; echo \"$PWD $(umask) $# [$x$ETCDCTL_ENDPOINTS] $LC_ALL\"; env | grep _r_";
        assert_eq!(stdout(&session, state).await, "/ 0022 0 [] C\n", "{shell}");
        assert_eq!(stdout(&session, "set -e; false; echo on").await, "");
        assert_eq!(stdout(&session, "trap 'echo bye' EXIT; exit 1").await, "bye\n");
        assert_ne!(session.run("if then", LONG).await.unwrap().status, 0);
        assert_eq!(session.run("yes | head -n 1", LONG).await.unwrap().stderr, "");
        let text = "it's \\ $é `x`\n".repeat(30_000);
        assert_eq!(stdout(&session, &format!("printf %s {}", quote(&text))).await, text);
        assert!(matches!(session.run("\0", LONG).await, Err(RunError::Unsendable(_))));
    }
}

#[tokio::test]
async fn input_arrives_whole_or_short_and_never_as_commands() {
    let data = every_byte(3_000_001);
    let len = data.len() as u64;
    for (shell, pace) in SHELLS.into_iter().flat_map(|shell| [(shell, Uneven), (shell, Steady)]) {
        let session = session(shell).await;
        let copied = session.run_with_input("cat", pace, &*data, len, LONG).await.unwrap();
        assert!(copied.stdout == data, "{shell}");
        assert_eq!(
            session.run_with_input("exit 3", pace, &*data, len, LONG).await.unwrap().status,
            3
        );
        assert_eq!(
            session.run_with_input("wc -c", pace, &*data, 0, LONG).await.unwrap().stdout,
            b"0\n"
        );
        let short = session.run_with_input("cat", pace, &*data, len + 1, LONG).await;
        assert!(matches!(short, Err(RunError::Input(_))));
        let (_open, stalled) = tokio::io::duplex(1);
        let brief = Duration::from_millis(50);
        let stalled = session.run_with_input("cat", pace, stalled, 1, brief).await;
        assert_eq!(stalled, Err(RunError::Timeout(brief)));
        assert_eq!(stdout(&session, "echo in step").await, "in step\n");
    }
}

#[tokio::test]
async fn an_abandoned_script_finishes_before_the_next_starts() {
    for shell in SHELLS {
        let folder = tempfile::tempdir().unwrap();
        let at = folder.path().display();
        let session = session(shell).await;
        let script =
            format!("cd {at}; : >up; until [ -e go ]; do sleep .01; done; seq 99999; echo 1 >done");
        let up = folder.path().join("up");
        tokio::select! {
            _ = session.run(&script, LONG) => panic!("the script did not wait"),
            () = appears(&up) => {}
        }
        let brief = Duration::from_millis(20);
        let queued = session.run(&format!(": >{at}/skipped"), brief).await;
        assert_eq!(queued, Err(RunError::Timeout(brief)));
        fs::write(folder.path().join("go"), "").unwrap();
        assert_eq!(stdout(&session, &format!("cat {at}/done")).await, "1\n");
        assert!(!folder.path().join("skipped").exists());
    }
}

#[tokio::test]
async fn a_script_that_was_cut_off_does_not_run() {
    for shell in SHELLS {
        let mut child = spawn(shell).await;
        let mut frame = Frame::script(Mode::Run, "echo ran", None).unwrap().bytes;
        frame.pop();
        child.stdin.take().unwrap().write_all(&frame).await.unwrap();
        assert_eq!(child.wait_with_output().await.unwrap().stdout, b"");
    }
}

#[tokio::test]
async fn the_lock_names_its_holder_and_outlives_the_controller() {
    for shell in SHELLS {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) = (session(shell).await, session(shell).await);
        let mine = lock(folder.path(), "it's me", Duration::ZERO);
        let theirs = lock(folder.path(), "them", Duration::ZERO);
        let busy = |holder: &str| Ok(Err(LockBusy { holder: holder.into() }));

        second.run_locked(&theirs, "", LONG).await.unwrap().unwrap();
        assert_eq!(first.run_locked(&mine, "", LONG).await, busy("them"));
        second.unlock(LONG).await.unwrap();
        first.run_locked(&mine, "", LONG).await.unwrap().unwrap();

        let at = folder.path().display();
        let script = format!(
            "set -e; cd {at}; : >up; until [ -e go ]; do sleep .01; done; seq 99999; seq 9 >&2; echo 1 >done"
        );
        let up = folder.path().join("up");
        tokio::select! {
            _ = first.run_locked(&mine, &script, LONG) => panic!("the script did not wait"),
            () = appears(&up) => {}
        }
        first.end();
        first.ended().await;
        assert_eq!(first.run("", LONG).await, Err(RunError::Lost));
        assert_eq!(second.run_locked(&theirs, "", LONG).await, busy("it's me"));
        fs::write(folder.path().join("go"), "").unwrap();
        let patient = lock(folder.path(), "them", LONG);
        let after = second.run_locked(&patient, &format!("cat {at}/done"), LONG).await;
        assert_eq!(after.unwrap().unwrap().stdout, b"1\n", "{shell}");

        let nowhere = LockRequest { path: "/dev/null/lock".into(), ..theirs };
        assert!(matches!(second.run_locked(&nowhere, "", LONG).await, Err(RunError::Lock(_))));
    }
}

#[tokio::test]
async fn an_endless_stream_ends_with_the_session() {
    for shell in SHELLS {
        let folder = tempfile::tempdir().unwrap();
        let done = folder.path().join("done");
        let session = session(shell).await;
        let mut full = [0; 10];
        let sink = std::io::Cursor::new(&mut full[..]);
        let result =
            session.run_streaming(&format!("yes; : >{}", done.display()), sink, None).await;
        assert!(matches!(result, Err(RunError::Sink(_))));
        drop(session);
        appears(&done).await;
    }
}

/// These all have to sit out the watchdog, so they do it side by side.
#[tokio::test]
async fn the_watchdog_tells_a_silent_controller_from_a_slow_script() {
    let silent = async |shell, mode, script: &str, input: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        let at = folder.path().display();
        let patient = lock(folder.path(), "next", LONG);
        let script = format!("_r_take_lock 0 me tag; cd {at}; : >up; {script}; echo 1 >done");
        let frame = Frame::script(mode, &script, Some(&patient.path)).unwrap().bytes;
        let mut vanished = spawn(shell).await;
        vanished.stdin.as_mut().unwrap().write_all(&[&frame, input].concat()).await.unwrap();
        appears(&folder.path().join("up")).await;
        let next = session(shell).await;
        let after = next.run_locked(&patient, &format!("cat {at}/done"), LONG).await;
        assert_eq!(after.unwrap().unwrap().stdout, b"1\n", "{shell}: {script}");
    };
    let slow_reader = async |shell| {
        let data = every_byte(1 << 20);
        let session = session(shell).await;
        let output = session.run_with_input("sleep 19; wc -c", Uneven, &*data, 1 << 20, LONG).await;
        assert_eq!(output.unwrap().stdout, b"1048576\n");
    };
    futures::future::join_all(SHELLS.map(async |shell| {
        tokio::join!(
            silent(shell, Mode::Run, ":", b""),
            silent(shell, Mode::Run, "seq 999999", b""),
            silent(shell, Mode::Input(Uneven), "cat", b"100\npart of a chunk"),
            silent(shell, Mode::Input(Steady), "cat", b"100\npart of a chunk"),
            slow_reader(shell),
            async { assert_eq!(stdout(&session(shell).await, "sleep 19; echo 1").await, "1\n") },
        )
    }))
    .await;
}
