use provision_ssh::TunnelError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

/// Talks to a listener of ours through `host`, while a script is running there.
async fn tunnels(lab: &Lab, host: &Host) {
    let listener = tokio::net::TcpListener::bind((lab.hub_address(), 0)).await.unwrap();
    let (address, port) = (lab.hub_address().to_string(), listener.local_addr().unwrap().port());
    let data: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let server = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(b"hello").await.unwrap();
        let mut heard = vec![0; data.len()];
        stream.read_exact(&mut heard).await.unwrap();
        stream.write_all(&heard).await.unwrap();
    };
    let client = async {
        let mut tunnel = host.tunnel(&address, port).await.unwrap();
        tunnel.write_all(&data).await.unwrap();
        let mut heard = Vec::new();
        tunnel.read_to_end(&mut heard).await.unwrap();
        assert!(heard == [b"hello", &*data].concat());
        lab.host(0).sh(": >/run/go").unwrap();
    };
    let script = stdout(host, "until rm /run/go; do sleep .02; done; echo ok");
    assert_eq!(tokio::join!(script, server, client).0, "ok\n");
    let closed = host.tunnel("127.0.0.1", 1).await.unwrap_err();
    assert!(matches!(closed, TunnelError::Refused { .. }), "{closed}");
}

#[test]
fn jumps_proxies_and_tunnels() {
    with_lab(2, async |lab| {
        let (near, far) = (lab.host(0).address(), lab.host(1).address());
        let dialer = dialer(lab);
        tunnels(lab, &works(&dialer, &target(lab, 0, "root")).await).await;
        let no_forwarding = sshd(lab, 2201, "ops", "AllowTcpForwarding no");
        tunnels(lab, &works(&dialer, &no_forwarding).await).await;
        let one_session = sshd(lab, 2202, "ops", "DisableForwarding yes\nMaxSessions 1");
        tunnels(lab, &works(&dialer, &one_session).await).await;

        let closed = Target { port: Some(2299), ..target(lab, 0, "root") };
        fails(&dialer, &closed, Stage::Route, "refused").await;
        lab.host(0).drop_inbound(2299, None).unwrap();
        let brief = Options { connect_timeout: Duration::from_millis(100), ..Options::default() };
        fails(&dialer_with(lab, brief), &closed, Stage::Route, "no answer").await;

        // Separate dialers do not take turns, so this server drops most of their first attempts.
        let crowded = sshd(lab, 2203, "root", "MaxStartups 1");
        let patient = Options { connect_timeout: LONG, ..Options::default() };
        let dialers: Vec<_> = (0..4).map(|_| dialer_with(lab, patient.clone())).collect();
        futures::future::join_all(dialers.iter().map(|dialer| works(dialer, &crowded))).await;

        lab.host(1).drop_inbound(22, Some(lab.hub_address())).unwrap();
        let behind = |jump: String| Target { jump: Some(jump), ..target(lab, 1, "root") };
        let jumping = behind(format!("ops@{near}:2203"));
        let hosts = futures::future::join_all((0..5).map(|_| works(&dialer, &jumping))).await;
        let connections =
            lab.host(0).sh("ss -Htnp state established sport = :2203 | wc -l").unwrap();
        assert_eq!(connections, "1\n");
        drop(hosts);
        works(&dialer, &behind(format!("ops@{near},root@{near}:2203"))).await;
        fails(&dialer, &behind(format!("ops@{near}:2201")), Stage::Route, "forbids forwarding")
            .await;
        let error = fails(&dialer, &behind(format!("nobody@{near}")), Stage::Login, "nobody").await;
        assert_eq!(error.hop, format!("jump host {near}"));

        let (key, known) = (lab.key().display(), lab.known_hosts().display());
        ssh_config(
            lab,
            &format!(
                "Host bastion\n HostName {near}\n\
                 Host jumped\n HostName {far}\n ProxyJump bastion\n\
                 Host proxied\n HostName {far}\n ProxyCommand ssh -F ~/.ssh/config -W %h:%p bastion\n\
                 Host aliased\n HostName 127.0.0.1\n HostKeyAlias {near}\n ProxyJump bastion\n\
                 Host broken\n ProxyCommand sh -c 'echo no way >&2'\n\
                 Host loop\n ProxyJump again\nHost again\n ProxyJump loop\n\
                 Host *\n User ops\n IdentityFile {key}\n UserKnownHostsFile {known}\n IdentityAgent none\n"
            ),
        );
        let named = |host: &str| Target { host: host.into(), ..Target::default() };
        for (name, expected) in
            [("jumped", "host1\n"), ("proxied", "host1\n"), ("aliased", "host0\n")]
        {
            let host = works(&dialer, &named(name)).await;
            assert_eq!((&*stdout(&host, "uname -n").await, host.login_user()), (expected, "ops"));
        }
        fails(&dialer, &named("broken"), Stage::Route, "no way").await;
        fails(&dialer, &named("loop"), Stage::Name, "loop").await;
    });
}
