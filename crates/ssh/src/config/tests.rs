use std::fs;

use super::*;

/// Resolves `target` through the real `ssh -G`, in a home that has the given files in `.ssh`.
async fn resolve(
    target: Target,
    files: &[(&str, &str)],
) -> (Result<Settings, ConnectError>, PathBuf) {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".ssh")).unwrap();
    for (name, text) in files {
        fs::write(home.path().join(".ssh").join(name), text).unwrap();
    }
    let environment = Environment { home: home.path().into(), agent: Some("/agent".into()) };
    (Settings::load(&target, &environment, &Account::current()).await, environment.home)
}

fn host(name: &str) -> Target {
    Target { host: name.into(), ..Target::default() }
}

const CONFIG: [(&str, &str); 2] = [
    ("config", "Include more\nHost *\n  User fallback\n"),
    (
        "more",
        "Host db*\n  HostName %h.example\n  User ops\n  Port 2222\n  IdentityFile ~/keys/%r@%h\n  \
         IdentityAgent none\n  UserKnownHostsFile \"~/.ssh/my hosts\" /other\n  \
         ProxyCommand connect %h %p 100%%\n  StrictHostKeyChecking no\n  BindAddress 127.0.0.1\n",
    ),
];

#[tokio::test]
async fn the_users_configuration_fills_the_gaps() {
    let (settings, home) = resolve(host("db1"), &CONFIG).await;
    let settings = settings.unwrap();
    assert_eq!((&*settings.hostname, settings.port, &*settings.user), ("db1.example", 2222, "ops"));
    assert_eq!(settings.via, Via::Command("connect db1.example 2222 100%".into()));
    assert_eq!(settings.chosen_keys, [home.join("keys/ops@db1.example")]);
    assert!(settings.default_keys.is_empty() && settings.agent.is_none());
    assert_eq!(settings.user_known_hosts, [home.join(".ssh/my hosts"), "/other".into()]);
    assert_eq!(settings.host_keys, HostKeys::AcceptNew);
    assert!(settings.error(Stage::Route, "", "").hint.contains("BindAddress is not supported"));
}

#[tokio::test]
async fn the_target_wins_over_the_configuration() {
    let target = Target {
        port: Some(22),
        user: Some("root".into()),
        key: Some("~/mine".into()),
        known_hosts: Some("/hosts".into()),
        host_keys: Some(HostKeys::Strict),
        jump: Some("bastion".into()),
        ..host("db1")
    };
    let (settings, home) = resolve(target, &CONFIG).await;
    let settings = settings.unwrap();
    assert_eq!((settings.port, &*settings.user), (22, "root"));
    assert_eq!(settings.via, Via::Jump("bastion".into()));
    assert_eq!(settings.chosen_keys, [home.join("mine"), home.join("keys/root@db1.example")]);
    assert_eq!(settings.user_known_hosts, [PathBuf::from("/hosts")]);
    assert_eq!(settings.host_keys, HostKeys::Strict);
}

#[tokio::test]
async fn defaults_follow_home() {
    let (settings, home) = resolve(host("db1"), &[]).await;
    let settings = settings.unwrap();
    assert_eq!((settings.port, &settings.via), (22, &Via::Direct));
    assert!(settings.chosen_keys.is_empty() && settings.notes.is_empty());
    assert!(settings.default_keys.contains(&home.join(".ssh/id_ed25519")));
    assert_eq!(settings.user_known_hosts[0], home.join(".ssh/known_hosts"));
    assert_eq!((settings.host_keys, settings.agent), (HostKeys::Strict, Some("/agent".into())));
}

#[tokio::test]
async fn a_broken_configuration_is_reported_with_its_line() {
    let error = resolve(host("db1"), &[("config", "\nProt 22\n")]).await.0.err().unwrap();
    assert_eq!(error.stage, Stage::Name);
    assert!(error.message.contains("line 2"), "{error}");
}
