//! What valid inventories mean.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use provision_inventory::{HostKeys, SecretRef, Source, starter};
use provision_spec::Arch;

use super::*;

const FULL: &str = "\
name: prod
protect: true
etcd:
  version: 3.5.30
  source: vendor/etcd-{version}-{arch}
  sha256: {arm64: 00112233445566778899AABBCCDDEEFF00112233445566778899aabbccddeeff}
  service: events
  metrics_port: 2381
  settings: {snapshot-count: 5000, corrupt-check-time: 1h}
ssh:
  user: ops
  port: 2200
  host_keys: accept-new
  password: {env: NOT_SET_ANYWHERE}
  sudo_password:
    file: secrets/missing
tls:
  ca: {cert: ./ca.pem, key: /keys/ca-key.pem}
  sans: [Z.example., 192.0.2.9, z.example]
  valid_for: 40d
members:
  - name: m2
    address: '[2001:DB8::2]'
    ssh: {port: 22, jump: 'ops@[2001:db8::9]:22,inner'}
    wal_dir: /fast//wal/
    settings: {experimental-corrupt-check-time: 2h}
  - name: m10
    address: Ten.Example
";

#[test]
fn defaults_are_filled_in() {
    let cluster = read(format!("{HEAD}{MEMBERS}ssh:\ntls:\nplaybooks:\n")).unwrap();
    let member = cluster.member("c").unwrap();
    assert_eq!(cluster.client_url(member).to_string(), "https://[2001:db8::3]:2379");
    assert_eq!(cluster.peer_url(member).to_string(), "https://[2001:db8::3]:2380");
    assert_eq!(member.data_dir.as_str(), "/var/lib/etcd");
    assert_eq!(cluster.folder, std::env::current_dir().unwrap());
    assert_eq!(cluster.tls.dir, cluster.folder.join("pki/prod"));
    assert_eq!(cluster.tls.valid_for, Duration::from_secs(730 * 86_400));
    assert_eq!((cluster.protect, cluster.etcd.source), (false, Source::Upstream));
    assert_eq!(cluster.warnings, [""; 0]);
}

#[test]
fn members_inherit_and_values_are_normalised() {
    let cluster = parse(FULL, Path::new("/site/cluster.yaml"), Access::Anywhere).unwrap();
    let [ten, two] = &cluster.members[..] else { panic!("{cluster:?}") };
    assert_eq!(ten.address.to_string(), "ten.example");
    assert_eq!((ten.ssh.port, two.ssh.port), (Some(2200), Some(22)));
    assert_eq!(two.ssh.host_keys, Some(HostKeys::AcceptNew));
    assert_eq!(two.ssh.sudo_password, Some(SecretRef::File("/site/secrets/missing".into())));
    assert_eq!(two.data_dir.as_str(), "/var/lib/events");
    assert_eq!(two.wal_dir.as_ref().unwrap().as_str(), "/fast/wal");
    assert_eq!(Vec::from_iter(two.settings.values()), ["2h", "5000"]);
    assert_eq!(cluster.config_dir().as_str(), "/etc/etcdctl-provision/events");
    assert_eq!(cluster.etcd.source, Source::Path("/site/vendor/etcd-{version}-{arch}".into()));
    assert_eq!(cluster.etcd.sha256[&Arch::Arm64], "00112233445566778899aabbccddeeff".repeat(2));
    assert_eq!(cluster.tls.sans, ["192.0.2.9".parse().unwrap(), "z.example".parse().unwrap()]);
    assert_eq!(cluster.tls.renew_before, Duration::from_secs(10 * 86_400));
    assert_eq!(cluster.tls.ca_key(), Some(&SecretRef::File("/keys/ca-key.pem".into())));
}

#[test]
fn any_way_of_saving_a_file_reads_the_same() {
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.replace('\n', "\r\n").encode_utf16().flat_map(bytes).collect()
    };
    let variants = [
        format!("\u{feff}{FULL}").into_bytes(),
        FULL.replace('\n', "\r\n").into_bytes(),
        FULL.replace('\n', "\r").into_bytes(),
        FULL.replace("3.5.30", "v3.5.30").replace("2200", "\"2200\"").into_bytes(),
        format!("---\n{FULL}---\n").into_bytes(),
        utf16(format!("\u{feff}# Zoë 🙂\n{FULL}"), u16::to_le_bytes),
        utf16(format!("\u{feff}{FULL}"), u16::to_be_bytes),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(read(variant), Ok(read(FULL).unwrap()), "variant {index}");
    }
    let unmarked = read(utf16(FULL.to_owned(), u16::to_le_bytes)).unwrap_err();
    assert!(unmarked.cause.contains("byte order mark"), "{unmarked}");
}

#[test]
fn anchors_and_order_make_no_difference() {
    let plain = "members:
  - {name: a, address: 192.0.2.1, data_dir: /d, ssh: {user: ops, password: {env: P}}}
  - {name: b, address: 192.0.2.2, data_dir: /d, ssh: {user: ops, password: {env: P}}}
  - {name: c, address: 192.0.2.3, ssh: {user: ops, password: {env: P}, port: 2}}
";
    let merged = "members:
  - &b {address: 192.0.2.2, name: b, data_dir: /d, ssh: &ssh {user: ops, password: {env: P}}}
  - {name: c, address: 192.0.2.3, ssh: {<<: *ssh, port: 2}}
  - <<: *b
    name: a
    address: 192.0.2.1
";
    assert_eq!(read(format!("{merged}{HEAD}")), Ok(read(format!("{HEAD}{plain}")).unwrap()));
}

#[test]
fn text_that_looks_like_a_number_stays_text() {
    let cluster = read(format!("{}{MEMBERS}", HEAD.replace("prod", "3.10"))).unwrap();
    assert_eq!(cluster.name.as_str(), "3.10");
}

#[test]
fn doubtful_choices_draw_warnings() {
    let text = "name: x
etcd: {version: 3.4.45, source: 'http://mirror.example/e.tgz', settings: {unsafe-no-fsync: True}}
tls: {enabled: false}
members:
  - {name: a, address: localhost, settings: {election-timeout: 2000}}
  - {name: b, address: 192.0.2.2}
";
    insta::assert_snapshot!(read(text).unwrap().warnings.join("\n"));
}

#[test]
fn plain_clients_beside_tls_draw_a_warning() {
    let cluster = read(format!("{HEAD}{MEMBERS}tls: {{allow_plain_clients: true}}")).unwrap();
    assert!(cluster.tls.allow_plain_clients && cluster.warnings[0].contains("allow_plain_clients"));
}

#[test]
fn the_starter_is_valid() {
    for name in ["prod", "null", "3.10"] {
        let cluster = read(starter(name)).unwrap();
        assert_eq!((cluster.name.as_str(), cluster.warnings.len()), (name, 0));
        assert_eq!(Vec::from_iter(cluster.advisories()), [""; 0]);
    }
}

#[test]
fn a_secret_file_loses_only_its_last_newline() {
    let folder = Folder::new("");
    let secret = SecretRef::File(folder.path("secret"));
    assert!(secret.read().unwrap_err().to_string().contains("secret"));
    for (content, wanted) in
        [("a b \n", "a b "), ("\u{feff}a\r\n", "a"), ("a\n\n", "a\n"), ("a", "a")]
    {
        folder.write("secret", content);
        assert_eq!(secret.read().as_deref(), Ok(wanted));
    }
    folder.write("secret", "\n");
    assert_eq!(secret.read().unwrap_err().cause, "is empty");
    let from_env = SecretRef::Env("PATH".into()).read();
    assert_eq!(from_env.unwrap(), std::env::var("PATH").unwrap());
    assert_eq!(SecretRef::Env("NOT_SET_ANYWHERE".into()).read().unwrap_err().cause, "is not set");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_file_gives_an_error_that_can_be_shown(
        at in 0..FULL.len(),
        cut in 0..12usize,
        junk in "[-:{}\\[\\]&*!|>'\"#\t\n é\u{1b}]{0,4}",
    ) {
        let damaged = format!("{}{junk}{}", &FULL[..at], &FULL[(at + cut).min(FULL.len())..]);
        if let Err(error) = read(&damaged) {
            let report = shown(&error);
            prop_assert!(!report.contains('\u{1b}') && !error.message().contains('\n'), "{report}");
            prop_assert!(error.excerpt.unwrap().line <= damaged.lines().count() + 1);
        }
    }
}
