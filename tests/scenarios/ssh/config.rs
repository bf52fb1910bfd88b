//! All that `~/.ssh` can say about routes, identities and host keys.

use std::os::unix::net::UnixStream;
use std::process::Stdio;

use super::*;

/// The lab's hosts are at 198.18.0.11 and up.
const CONFIG: &str = "
Include ~/.ssh/*.conf

Host 198.18.0.11
    ProxyJump bastion
    User root
    IdentityFile ~/.ssh/first

Host 198.18.0.12
    HostName 198.18.0.112
    Port 2222
    ProxyJump bastion,198.18.0.13
    HostKeyAlias second.lab
    IdentityAgent ~/.ssh/agent

Host 198.18.0.13
    ProxyCommand ssh -F ~/.ssh/config -W %h:%p bastion
    IdentityFile ~/.ssh/signed

Host 198.18.0.* !198.18.0.12
    IdentitiesOnly yes

Host *
    User ops
    UserKnownHostsFile ~/.ssh/hashed ~/.ssh/patterns
    VerifyHostKeyDNS ask
";

#[test]
fn jumps_proxies_agents_and_certificates_with_no_ssh_key_in_the_inventory() -> Result<()> {
    let world = without_ssh_settings(4)?;
    let [first, second, third, bastion] = [0, 1, 2, 3].map(|index| world.host(index));
    let dot_ssh = world.lab.home().join(".ssh");
    let write = |name: &str, text: &str| std::fs::write(dot_ssh.join(name), text);
    let public = |name: &str| std::fs::read_to_string(dot_ssh.join(format!("{name}.pub")));

    let mut agent = world.lab.command("ssh-agent");
    let _agent =
        Background(agent.arg("-Da").arg(dot_ssh.join("agent")).stdout(Stdio::null()).spawn()?);
    wait_until("the agent listens", DEADLINE, || {
        Ok(UnixStream::connect(dot_ssh.join("agent")).ok())
    })?;
    write("third.pub", &third.host_key()?)?;
    write("hashed", &format!("[{}]:2200 {}\n", bastion.address(), bastion.host_key()?))?;
    in_dot_ssh(
        &world,
        "for key in ca first held signed; do ssh-keygen -qt ed25519 -N '' -f $key; done
         ssh-keygen -qs ca -I user -n ops signed.pub
         ssh-keygen -qs ca -h -I host -n 198.18.0.13 third.pub
         ssh-keygen -qHf hashed
         SSH_AUTH_SOCK=agent ssh-add -q held
         rm held hashed.old",
    );
    let patterns = format!(
        "198.18.0.?1 {}\n*.lab {}\n@cert-authority 198.18.* {}",
        first.host_key()?,
        second.host_key()?,
        public("ca")?
    );
    let bastion_block = format!(
        "Host bastion\n HostName {}\n Port 2200\n IdentityFile {}\n",
        bastion.address(),
        world.lab.key().display()
    );
    write("bastion.conf", &bastion_block)?;

    configure_sshd(bastion, "Port 2200")?;
    first.write("/root/.ssh/authorized_keys", public("first")?)?;
    configure_sshd(first, "AllowTcpForwarding no")?;
    second.add_address("198.18.0.112".parse()?)?;
    second.write("/home/ops/.ssh/authorized_keys", public("held")?)?;
    second.write("/etc/sudoers.d/tty", "Defaults requiretty\n")?;
    second.drop_inbound(2222, Some(bastion.address()))?;
    configure_sshd(second, "ListenAddress 198.18.0.112:2222")?;
    third.write("/home/ops/.ssh/authorized_keys", format!("cert-authority {}", public("ca")?))?;
    third.copy_in(dot_ssh.join("third-cert.pub"), "/etc/ssh/host-cert.pub")?;
    configure_sshd(third, "HostCertificate /etc/ssh/host-cert.pub")?;
    for (host, port) in [(first, 22), (second, 2222), (third, 22)] {
        host.drop_inbound(port, Some(world.lab.hub_address()))?;
    }

    // `ssh` looks for an included file in the account's home, which is not the lab's.
    let config = CONFIG.replace("~/.ssh", dot_ssh.to_str().unwrap());
    let before = world.files();
    write("config", &config)?;
    write("patterns", &format!("{patterns}@revoked * {}\n", first.host_key()?))?;
    world.run("apply").exits(4).says("etcd1").says("revoked");
    write("patterns", &patterns)?;

    write("config", &config.replace(" !198.18.0.12", ""))?;
    let failed = world.run("apply").exits(4).says("etcd2").says("cannot log in as ops");
    failed.says("VerifyHostKeyDNS is not supported");
    assert_eq!(world.files(), before);

    write("config", &config)?;
    world.apply("").never_says("VerifyHostKeyDNS");
    world.assert_healthy();
    Ok(())
}

/// Stand-ins show what a directory service would: `getent` knows the user, and `/etc/passwd` does not.
#[test]
fn a_user_of_a_directory_service_keeps_the_system_wide_configuration() -> Result<()> {
    let world = World::new(1, 1)?;
    let home = tempfile::tempdir()?;
    let script = format!(
        r#"cp {} cluster.yaml "$0"; cd "$0"; chmod 777 .
           printf '#!/bin/sh\necho "dora:x:54321:54321::$HOME:/bin/sh"' >getent
           printf '#!/bin/sh\necho "ssh $*" >&2; false' >ssh
           chmod +x getent ssh; sed -i 's/"key": "[^"]*"/"port": 22/' cluster.yaml
           HOME=$0 PATH=$0:$PATH exec setpriv --reuid=54321 ./etcdctl-provision status"#,
        product().display()
    );
    let run = Run::of(world.lab.command("sh").args(["-ec", &script]).arg(home.path()));
    run.says("cannot read the SSH configuration: ssh -G -l ops").never_says("-F");
    Ok(())
}
