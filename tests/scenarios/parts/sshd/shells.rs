use super::*;

/// Bytes that a terminal, a shell or a line discipline would like to interpret.
async fn carries_every_byte(host: &Host) {
    let data: Vec<u8> = (0..=255).chain([0]).cycle().take(3_000_000).collect();
    let len = data.len() as u64;
    let stored =
        host.run_with_input("cat >/run/data", InputPace::Steady, &*data, len, LONG).await.unwrap();
    assert_eq!(stored.status, 0);
    let mut back = Vec::new();
    host.run_streaming("cat /run/data; rm /run/data", &mut back, Some(LONG)).await.unwrap();
    assert!(back == data);
    assert_eq!(
        host.run_with_input("exit 3", InputPace::Uneven, &*data, len, LONG).await.unwrap().status,
        3
    );
    let state = stdout(host, "echo \"$(umask) $PWD [$ETCDCTL_ENDPOINTS]\"").await;
    assert_eq!(state, "0022 / []\n");
}

#[test]
fn any_login_shell_and_any_sudo() {
    with_lab(1, async |lab| {
        let (machine, dialer) = (lab.host(0), dialer(lab));
        let rc = "source <(kubectl completion bash)\nprintf Welcome; echo warning >&2; umask 077\n\
                  export ETCDCTL_ENDPOINTS=x SHELLOPTS PATH=/nowhere; dd() { :; }; export -f dd\n";
        machine.write("/root/.bashrc", rc).unwrap();
        machine.write("/home/ops/.bashrc", rc).unwrap();
        let ops = target(lab, 0, "ops");
        carries_every_byte(&works(&dialer, &target(lab, 0, "root")).await).await;
        carries_every_byte(&works(&dialer, &ops).await).await;

        let sudoers = |text: &str| machine.write("/etc/sudoers.d/ops", text).unwrap();
        machine.sh("echo \"ops:it's right\" | chpasswd").unwrap();
        let right = Target { sudo_password: secret("it's right"), ..ops.clone() };
        works(&dialer, &right).await;
        sudoers("ops ALL=(ALL) ALL\nDefaults timestamp_timeout=0\n");
        let host = works(&dialer, &right).await;
        let seen = "# hush\ncat /proc/[0-9]*/cmdline /proc/[0-9]*/environ";
        let seen =
            String::from_utf8_lossy(&host.run(seen, LONG).await.unwrap().stdout).into_owned();
        assert!(seen.contains("sudo") && !seen.contains("s right") && !seen.contains("hush"));
        fails(&dialer, &ops, Stage::Sudo, "wants a password").await;
        let wrong = Target { sudo_password: secret("wrong"), ..ops.clone() };
        fails(&dialer, &wrong, Stage::Sudo, "did not accept the password").await;
        let (typist, options) = Typist::options(&["it's right"]);
        let asking = dialer_with(lab, options);
        tokio::join!(works(&asking, &ops), works(&asking, &ops));
        assert!(typist.is_done());

        // On the systems where requiretty is common, /bin/sh is bash.
        for (shell, pty) in [("dash", "use_pty"), ("bash", "use_pty"), ("bash", "!use_pty")] {
            machine.sh(&format!("ln -sf {shell} /bin/sh")).unwrap();
            sudoers(&format!("ops ALL=(ALL) ALL\nDefaults requiretty, {pty}\n"));
            carries_every_byte(&works(&dialer, &right).await).await;
        }
        let no_terminal = sshd(lab, 2201, "ops", "PermitTTY no");
        let error = fails(&dialer, &no_terminal, Stage::Sudo, "tty").await;
        assert!(error.hint.contains("requiretty"));

        sudoers("ops ALL=(ALL) /bin/true\n");
        fails(&dialer, &right, Stage::Sudo, "not allowed").await;
        machine.sh("rm /usr/bin/sudo").unwrap();
        assert!(fails(&dialer, &ops, Stage::Sudo, "not found").await.hint.contains("install sudo"));
        machine.sh("usermod -s /usr/sbin/nologin ops").unwrap();
        fails(&dialer, &ops, Stage::Login, "not available").await;
    });
}
