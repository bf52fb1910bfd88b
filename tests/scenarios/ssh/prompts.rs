//! Secrets that a person types.

use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;

use super::*;

/// `apply` on a terminal of its own.
struct Terminal<'a> {
    world: &'a World,
    script: Background,
}

impl<'a> Terminal<'a> {
    fn apply(world: &'a World) -> Result<Self> {
        let line = r#"stty cols 200 rows 50 && tty >tty && exec "$PRODUCT" apply"#;
        let mut script = world.lab.command("script");
        script.args(["--quiet", "--return", "--command", line, "/dev/null"]);
        script.env("PRODUCT", product()).env("TERM", "xterm");
        script.stdin(Stdio::piped()).stdout(std::fs::File::create(world.path("screen"))?);
        Ok(Self { world, script: Background(script.spawn()?) })
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.world.path("screen")).unwrap()).into_owned()
    }

    /// Answers each question once, in whatever order they come, and waits for the end.
    fn answer(mut self, answers: &[(&str, &str)]) -> Result<Run> {
        let mut open = answers.to_vec();
        let status = wait_until("apply ends", DEADLINE * 2, || {
            let screen = self.screen();
            // What is typed before the echo is off is thrown away.
            if let Some(asked) = open.iter().position(|(question, _)| screen.contains(question))
                && self.hides_input()?
            {
                writeln!(self.script.0.stdin.as_ref().unwrap(), "{}", open.remove(asked).1)?;
            }
            Ok(self.script.0.try_wait()?)
        });
        let stdout = self.screen();
        println!("{stdout}");
        let code = status?.code();
        for (question, answer) in answers {
            assert_eq!(stdout.matches(question).count(), 1, "{question:?}");
            assert!(!stdout.contains(answer), "{answer:?} was shown");
        }
        Ok(Run { command: "apply".into(), code, stdout, stderr: String::new() })
    }

    fn hides_input(&self) -> Result<bool> {
        let stty =
            self.world.lab.command("sh").args(["-c", r#"stty -aF "$(cat tty)""#]).output()?;
        Ok(String::from_utf8(stty.stdout)?.split_whitespace().any(|setting| setting == "-echo"))
    }
}

#[test]
fn a_passphrase_and_passwords_are_asked_for_and_a_crowded_server_is_tried_again() -> Result<()> {
    let world = without_ssh_settings(3)?;
    let [first, second, third] = [0, 1, 2].map(|index| world.host(index));
    let config = format!(
        "Host {}\n IdentityFile ~/.ssh/locked\nHost {}\n User root\nHost *\n User ops\n",
        first.address(),
        second.address()
    );
    std::fs::write(world.lab.home().join(".ssh/config"), config)?;
    std::fs::copy(world.lab.known_hosts(), world.lab.home().join(".ssh/known_hosts"))?;
    let locked = "ssh-keygen -qt ed25519 -a 1 -N 'open sesame' -f locked; cat locked.pub";
    first.write("/home/ops/.ssh/authorized_keys", in_dot_ssh(&world, locked))?;
    configure_sshd(first, "AuthenticationMethods publickey\nMaxStartups 1")?;
    second.sh("echo root:swordfish | chpasswd")?;
    configure_sshd(second, "AuthenticationMethods password\nPermitRootLogin yes")?;
    third.sh("echo ops:hunter2 | chpasswd")?;
    third.write("/etc/sudoers.d/ops", "ops ALL=(ALL) ALL\nDefaults requiretty\n")?;
    configure_sshd(
        third,
        "AuthenticationMethods keyboard-interactive\nKbdInteractiveAuthentication yes",
    )?;

    // Somebody else has the first host's one place for a login, until we have been turned away.
    let crowd = world.lab.in_hub(|| TcpStream::connect((first.address(), 22)))??;
    crowd.peek(&mut [0])?;
    let terminal = Terminal::apply(&world)?;
    wait_until("sshd drops a connection", DEADLINE, || {
        Ok(first.sh("journalctl -u ssh")?.contains("past MaxStartups").then_some(()))
    })?;
    drop(crowd);
    let answers = [
        ("Passphrase for", "open sesame"),
        ("Password for root@", "swordfish"),
        ("Password for ops@", "hunter2"),
        ("sudo password", "hunter2"),
    ];
    terminal.answer(&answers)?.exits(0);
    world.assert_healthy();

    // With nobody to ask, the inventory has to say where the secrets are.
    world.run("apply").exits(4).says("needs a passphrase");
    in_dot_ssh(&world, "ssh-keygen -qp -P 'open sesame' -N '' -f locked");
    world.write("root", "swordfish\n");
    world.write("ops", "hunter2\n");
    world.edit(|inventory| {
        let ops = json!({"file": "ops"});
        inventory["members"][1]["ssh"] = json!({"password": {"file": "root"}});
        inventory["members"][2]["ssh"] = json!({"password": ops, "sudo_password": ops});
    });
    third.sh("rm /usr/local/bin/etcdctl")?;
    world.run("apply").exits(0).never_says("swordfish").never_says("hunter2");
    assert!(third.exists("/usr/local/bin/etcdctl")?);
    Ok(())
}
