use std::process::Stdio;

use provision_lab::wait_until;
use provision_ssh::HostKeys;

use super::*;

async fn host_keys(lab: &Lab) {
    let (machine, dialer) = (lab.host(0), dialer(lab));
    let address = machine.address();
    let file = lab.home().join("new/known_hosts");
    let record = |text: String| fs::write(&file, text).unwrap();
    let public = |name: &str| fs::read_to_string(lab.home().join(name)).unwrap();
    let own = machine.host_key().unwrap();
    let fingerprint =
        machine.sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2").unwrap();
    let fingerprint = fingerprint.trim();

    let strict = Target { known_hosts: Some(file.clone()), ..target(lab, 0, "root") };
    let lenient = Target { host_keys: Some(HostKeys::AcceptNew), ..strict.clone() };
    fails(&dialer, &strict, Stage::HostKey, &format!("{fingerprint} is unknown")).await;
    let dry = dialer_with(lab, Options { remember_new_keys: false, ..Options::default() });
    assert!(works(&dry, &lenient).await.notes()[0].contains(fingerprint));
    assert!(!file.exists());
    works(&dialer, &lenient).await;
    assert!(works(&dialer, &strict).await.notes().is_empty());
    record(format!("{address} {}", public("ca.pub")));
    fails(&dialer, &lenient, Stage::HostKey, &format!("now ssh-ed25519 {fingerprint}")).await;
    record(format!("{address} {own}\n@revoked * {own}\n"));
    fails(&dialer, &lenient, Stage::HostKey, "revoked").await;

    // This server has an RSA key and a certificate too, and only NIST curves and AES-CTR.
    fs::write(lab.home().join("host.pub"), &own).unwrap();
    local(lab, &format!("ssh-keygen -qs ca -h -I host -n {address} host.pub"));
    machine.copy_in(lab.home().join("host-cert.pub"), "/etc/ssh/host-cert.pub").unwrap();
    machine.copy_in(lab.home().join("rsa"), "/etc/ssh/rsa").unwrap();
    let config = "HostKey /etc/ssh/rsa\nHostCertificate /etc/ssh/host-cert.pub\n\
                  KexAlgorithms ecdh-sha2-nistp256\nCiphers aes128-ctr";
    let varied = Target { known_hosts: Some(file.clone()), ..sshd(lab, 2201, "root", config) };
    record(format!("[{address}]:2201 {}", public("rsa.pub")));
    works(&dialer, &varied).await;
    let authority = format!("@cert-authority 198.18.* {}", public("ca.pub"));
    record(authority.clone());
    works(&dialer, &varied).await;
    machine.add_address([198, 18, 0, 99].into()).unwrap();
    let other_name = Target { host: "198.18.0.99".into(), ..varied.clone() };
    fails(&dialer, &other_name, Stage::HostKey, "not 198.18.0.99").await;
    record(format!("{authority}@revoked * {}", public("ca.pub")));
    fails(&dialer, &varied, Stage::HostKey, "revoked").await;

    record(String::new());
    let pinned = |pin: &str| Target { host_key: Some(pin.into()), ..varied.clone() };
    let fingerprint_of = |name: &str| local(lab, &format!("ssh-keygen -lf {name} | cut -d' ' -f2"));
    for pin in [&own, fingerprint, &public("rsa.pub"), &fingerprint_of("rsa.pub")] {
        works(&dialer, &pinned(pin)).await;
    }
    for pin in [public("ca.pub"), fingerprint_of("ca.pub")] {
        fails(&dialer, &pinned(&pin), Stage::HostKey, &format!("{fingerprint} is not the pinned"))
            .await;
    }
    fails(&dialer, &pinned("ssh-ed25519"), Stage::HostKey, "neither").await;
}

async fn keys(lab: &Lab) {
    let (machine, dialer) = (lab.host(0), dialer(lab));
    let authorized = local(lab, "cat rsa.pub locked.pub; printf 'cert-authority '; cat ca.pub");
    machine.write("/home/ops/.ssh/authorized_keys", authorized).unwrap();
    let keyless = Target { key: None, ..target(lab, 0, "ops") };
    let with = |key: &str| Target { key: Some(lab.home().join(key)), ..keyless.clone() };

    works(&dialer, &with("rsa")).await;
    works(&dialer, &with("signed")).await;
    fails(&dialer, &keyless, Stage::Login, "no key, agent or password").await;
    fails(&dialer, &with("absent"), Stage::Login, "absent cannot be read").await;
    fails(&dialer, &with("other1"), Stage::Login, "other1 was not accepted").await;
    fails(&dialer, &with("locked"), Stage::Login, "needs a passphrase").await;
    let (typist, options) = Typist::options(&["typo", "open sesame"]);
    let (asking, locked) = (dialer_with(lab, options), with("locked"));
    tokio::join!(works(&asking, &locked), works(&asking, &locked));
    assert!(typist.is_done());

    let socket = lab.home().join("agent");
    let mut agent = tokio::process::Command::from(lab.command("ssh-agent"));
    let _agent =
        agent.arg("-Da").arg(&socket).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let answers = || Ok(std::os::unix::net::UnixStream::connect(&socket).ok());
    wait_until("the agent", LONG, answers).unwrap();
    let hold =
        |keys: &str| local(lab, &format!("export SSH_AUTH_SOCK=agent; ssh-add -D; ssh-add {keys}"));
    let environment = Environment { home: lab.home().into(), agent: Some(socket.clone()) };
    let with_agent = Dialer::with_environment(Options::default(), environment);
    for key in ["signed", "rsa"] {
        hold(key);
        works(&with_agent, &keyless).await;
    }
    hold("other? rsa");
    fails(&with_agent, &keyless, Stage::Login, "MaxAuthTries").await;
    works(&with_agent, &with("rsa.pub")).await;
    ssh_config(lab, "IdentityAgent ~/agent\nIdentityFile ~/rsa.pub\n");
    works(&dialer, &keyless).await;
    hold("rsa");
    ssh_config(lab, "IdentitiesOnly yes\n");
    fails(&with_agent, &keyless, Stage::Login, "no key").await;
    ssh_config(lab, "");
}

async fn passwords(lab: &Lab) {
    let dialer = dialer(lab);
    lab.host(0).sh("echo ops:right | chpasswd").unwrap();
    let plain = Target { key: None, ..target(lab, 0, "ops") };
    let interactive = Target { key: None, ..sshd(lab, 2202, "ops", "PasswordAuthentication no") };
    let check = async |target: &Target| {
        let with = |password| Target { password: secret(password), ..target.clone() };
        let (right, wrong) = (with("right"), with("wrong"));
        let (typist, options) = Typist::options(&["typo", "right"]);
        let asking = dialer_with(lab, options);
        tokio::join!(
            works(&dialer, &right),
            fails(&dialer, &wrong, Stage::Login, "password was not accepted"),
            works(&asking, target),
            works(&asking, target),
        );
        assert!(typist.is_done());
    };
    tokio::join!(check(&plain), check(&interactive));

    let both = sshd(lab, 2203, "ops", "AuthenticationMethods publickey,keyboard-interactive");
    let both = Target { key: Some(lab.home().join("rsa")), ..both };
    fails(&dialer, &both, Stage::Login, "wants keyboard-interactive").await;
    works(&dialer, &Target { password: secret("right"), ..both }).await;
}

#[test]
fn host_keys_and_logins() {
    with_lab(1, async |lab| {
        local(
            lab,
            "for key in ca signed $(seq -f other%g 7); do ssh-keygen -qt ed25519 -N '' -f $key; done
             ssh-keygen -qt rsa -b 2048 -m PEM -N '' -f rsa
             ssh-keygen -qt ecdsa -a 1 -N 'open sesame' -f locked
             ssh-keygen -qs ca -I user -n ops signed.pub",
        );
        host_keys(lab).await;
        keys(lab).await;
        passwords(lab).await;
    });
}
