//! What a user is told about a faulty inventory.

use super::*;

fn transcript(inventories: impl IntoIterator<Item = String>) -> String {
    let fault = |text: String| shown(&read(&text).expect_err(&text));
    inventories.into_iter().map(fault).collect::<Vec<_>>().join("\n")
}

#[test]
fn faults_of_shape() {
    let extras = [
        "ssh:\n  known-hosts: x",
        "ssh:\n  data_dir: /x",
        "colour: blue",
        "ssh: {user:ops}",
        "name: again",
        "protect:",
        "protect: yes",
        "ssh: ops",
        "ssh: {user: [a, b]}",
        "tls:\n  sans: etcd.example",
        "tls:\n  ca: {key: k.pem}",
        "ssh:\n\tuser: ops",
        "ssh: {user: !vault abc}",
        "ssh: *nowhere",
        "---\nname: second",
    ];
    let whole = ["", "# Nothing.\n", "- a list\n", "name: x\n"].map(str::to_owned);
    let extended = extras.map(|extra| format!("{HEAD}{MEMBERS}{extra}\n"));
    insta::assert_snapshot!(transcript(extended.into_iter().chain(whole)));
}

#[test]
fn faults_of_value() {
    let etcd = [
        "client_port: 70000",
        "client_port: 2380",
        "service: etcd.service",
        "source: ftp://mirror.example/etcd.tgz",
        "source: vendor/{os}",
        "sha256: {x86_64: abc}",
        "sha256: {amd64: abc}",
        "data_dir: /var/lib",
        "wal_dir: /var/lib/etcd",
        "settings: {quota-backend-byte: 1}",
        "settings: {max-learners: 2}",
        "settings: {peer-cert-allowed-cn: a, peer-cert-allowed-hostname: b}",
        "settings: {listen-metrics-urls: 'http://0.0.0.0:2381'}",
    ]
    .map(|line| format!("name: x\netcd:\n  version: 3.5.30\n  {line}\n{MEMBERS}"));
    let versions = ["3.10", "3.8.0"].map(|v| format!("{}{MEMBERS}", HEAD.replace("3.5.30", v)));
    let extras = [
        "  - {name: A, address: 192.0.2.4}",
        "  - {name: d, address: '2001:DB8:0::3'}",
        "  - {name: d, address: 192.0.2.4, ssh: {host: 192.0.2.1}}",
        "  - {name: root, address: 192.0.2.4}",
        "  - {name: 'd,e=f', address: 192.0.2.4}",
        "  - {name: d, address: '192.0.2.4:2379'}",
        "  - {name: d, address: 0.0.0.0}",
        "  - {name: d, address: 192.0.2.4, listen: d.example}",
        "  - {name: d, address: 192.0.2.4, settings: {pre-vote: 1}}",
        "ssh: {user: -oProxyCommand}",
        "ssh: {host_keys: 'no'}",
        "ssh: {host_key: abc}",
        "tls: {valid_for: 1y}",
        "tls: {ca: {cert: ca.pem, sign: []}}",
        "tls: {ca: {cert: ca.pem, sign: ./sign.sh --now}}",
        "tls: {ca: {cert: ca.pem, sign: [./sign.sh], key: k.pem}}",
        "tls: {valid_for: 1d, renew_before: 24h}",
        "playbooks: [missing.yaml]",
    ]
    .map(|extra| format!("{HEAD}{MEMBERS}{extra}\n"));
    let empty = [format!("{HEAD}members: []\n")];
    insta::assert_snapshot!(transcript([&etcd[..], &versions, &extras, &empty].concat()));
}

#[test]
fn the_report_points_at_the_place() {
    let error = read(format!("# Zoë\r\n{HEAD}{MEMBERS}ssh: {{key: é, prot: 22}}\n")).unwrap_err();
    insta::assert_snapshot!(shown(&error));
}

#[test]
fn no_error_repeats_a_secret() {
    for extra in [
        "ssh: {password: hunter2}",
        "ssh: {password: 'hunter2', port: x}",
        "ssh: {port: x, password: hunter2}",
        "ssh: {prot: 1, sudo_password: hunter2}",
        "ssh: {password: a,hunter2}",
        "ssh: {password:hunter2}",
        "ssh: {password: {hunter2}}",
        "ssh: {password: [hunter2]}",
        "ssh: {password: {env: hunter2!}}",
        "ssh: {password: {env: A, file: hunter2!, x: y}, password: hunter2}",
        "ssh: {psaswrod: hunter2}",
        "ssh:\n  password:\n    hunter2",
        "ssh:\n  password: |\n    hunter2",
        "ssh:\n  password: !hunter2",
        "ssh:\n  password: *hunter2",
        "ssh:\n  password: @hunter2",
        "ssh:\n  password: \"hunter2",
        "ssh:\n  password hunter2",
        "ssh:\n  user: ops\n  password=hunter2",
        "ssh:\n  prot: 22\n  password: hunter2",
        "ssh:\n  key: |\n    -----BEGIN PRIVATE KEY-----\n    hunter2",
        "tls:\n  ca:\n    cert: c\n    key: '-----BEGIN EC PRIVATE KEY----- hunter2'",
        "tls: {ca: {cert: c, key: LS0tLS1CRUdJTihunter2}}",
    ] {
        let error = read(format!("{HEAD}{MEMBERS}{extra}\n")).expect_err(extra);
        let all = format!("{error:?}{}", shown(&error));
        assert!(!all.contains("hunter2"), "{extra}: {all}");
        assert!(error.excerpt.unwrap().line >= 7, "{extra}: {all}");
    }
    let source = HEAD.replace('}', ", source: 'https://me:hunter2@mirror.example/e.tgz'}");
    assert!(!format!("{:?}", read(source + MEMBERS).unwrap_err()).contains("hunter2"));
}

#[test]
fn damage_from_pasting_is_named() {
    for (head, named) in [
        (HEAD.replacen(' ', "\u{a0}", 1), "non-breaking"),
        (HEAD.replace("prod", "prod\u{200b}"), "invisible"),
        (HEAD.replace("prod", "“prod”"), "curly"),
        (format!("```yaml\n{HEAD}"), "Markdown"),
    ] {
        assert!(read(head + MEMBERS).unwrap_err().hint.contains(named), "{named}");
    }
}

#[test]
fn data_stays_out_of_system_folders() {
    let accepts =
        |dir| read(HEAD.replace('}', &format!(", data_dir: '{dir}'}}")) + MEMBERS).is_ok();
    for dir in ["/data", "/srv/etcd", "/home/ops/etcd", "/usr/local/etcd", "/dev/shm/etcd"] {
        assert!(accepts(dir), "{dir}");
    }
    let system = ["/", "/var/", "/etc/ssh", "/home", "/home/ops", "/usr/local/bin", "/root"];
    let ours = ["/opt/etcdctl-provision/x", "/etc/etcdctl-provision/etcd/data"];
    let odd = ["data", "/data/../etc", "/my data", "/data/%h", "/data/$X", "/a:b"];
    for dir in [&system[..], &ours, &odd].concat() {
        assert!(!accepts(dir), "{dir}");
    }
}

#[test]
fn oversized_input_is_refused() {
    let cause = |text: String| read(text).unwrap_err().cause;
    assert!(cause(format!("{HEAD}{MEMBERS}{}", "#\n".repeat(600_000))).contains("1 MiB"));
    assert!(cause(format!("{HEAD}ssh: {}", "{<<: ".repeat(30_000))).contains("nested too deeply"));

    let mut bomb = format!("{HEAD}members:\n  - &m0 {{name: a, address: 192.0.2.1}}\n");
    for level in 1..12 {
        let copies = vec![format!("*m{}", level - 1); 9].join(", ");
        bomb += &format!("  - &m{level} {{<<: [{copies}]}}\n");
    }
    assert!(cause(bomb).contains("too many values"));
}

#[test]
fn another_encoding_is_refused_at_its_line() {
    let error = read(b"name: x\n# Zo\xeb\n").unwrap_err();
    assert_eq!(
        error.message(),
        "cluster.yaml:2:5: this is not UTF-8, nor UTF-16 with a byte order mark"
    );
}

#[test]
fn faults_of_the_store() {
    let key = "age13u5ep6jxkxe724rt6dyf5lqt4y790zamluhtakd47s3fak83750s06fz4z";
    let sections = [
        "{}".to_owned(),
        "{store: b, keep: 3}".into(),
        "{schedule: daily, retain: {daily: 3}}".into(),
        "{store: s3://b/etcd}".into(),
        "{store: b, identity: {file: k}}".into(),
        format!("{{store: s3://b, encrypt: false, recipients: [{key}]}}"),
        format!("{{store: s3://b, recipients: [{}]}}", &key[..40]),
        "{store: s3://b, recipients: [AGE-SECRET-KEY-1HUNTER2]}".into(),
        "{store: b, identity: AGE-SECRET-KEY-1HUNTER2}".into(),
        "{store: 's3://id:HUNTER2@b'}".into(),
        "{store: 'https://s3.example/b'}".into(),
        "{store: 's3:/b'}".into(),
        "{store: 's3//b'}".into(),
        "{store: 's3://b/../c'}".into(),
        "{store: b, retain: {hourly: -1}}".into(),
    ];
    let told = transcript(sections.map(|section| format!("{HEAD}{MEMBERS}backup: {section}\n")));
    assert!(!told.contains("HUNTER2"), "{told}");
    insta::assert_snapshot!(told);
    let store = read(format!("{HEAD}{MEMBERS}backup: {{store: 'GS://b/c/', recipients: [{key}]}}"))
        .unwrap()
        .store;
    assert_eq!(store.unwrap().location.to_string(), "gs://b/c");
}
