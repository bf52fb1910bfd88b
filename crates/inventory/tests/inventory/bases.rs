//! `extends`.

use provision_inventory::{SecretRef, Source};

use super::*;

/// `prod/cluster.yaml` with these lines, and `shared/base.yaml`.
fn two(own: &str, base: &str) -> Folder {
    let folder = Folder(TempDir::new().unwrap());
    folder.write(
        "prod/cluster.yaml",
        format!("extends: ../shared/base.yaml\nname: prod\n{own}{MEMBERS}"),
    );
    folder.write("shared/base.yaml", base);
    folder
}

fn prod(folder: &Folder, access: Access) -> Result<Cluster, String> {
    let root = format!("{}/", folder.0.path().display());
    load(&folder.path("prod/cluster.yaml"), access)
        .map_err(|error| shown(&error).replace(&root, ""))
}

const BASE: &str = "etcd:
  version: 3.5.30
  settings: {snapshot-count: 10, log-level: warn}
ssh: {user: ops, password: {file: pw}, key: 1.10}
tls: {sans: [a.example, b.example]}
backup: {schedule: daily, after: \"ship é\\t\\\"$1\\\"\"}
";

#[test]
fn mappings_merge_and_all_else_is_replaced() {
    let own = "etcd: {settings: {log-level: error}}\nssh: {password: {env: PW}}\ntls: {sans: [c.example]}\nbackup:\n";
    let mut whole = BASE.replace("warn", "error").replace("file: pw", "env: PW");
    whole = whole.replace("a.example, b.example", "c.example") + "name: prod\n" + MEMBERS;
    let folder = two(own, BASE);
    let expected = parse(
        whole.replace("1.10", "../shared/1.10"),
        &folder.path("prod/cluster.yaml"),
        Access::Anywhere,
    )
    .unwrap();
    assert_eq!(prod(&folder, Access::Anywhere).unwrap(), expected);

    let cluster =
        prod(&two("backup: null\nssh: {user: ~}\ntls: {sans: }\n", BASE), Access::Anywhere)
            .unwrap();
    assert_eq!((cluster.backup, cluster.ssh.user, cluster.tls.sans.len()), (None, None, 2));
}

#[test]
fn a_null_that_misses_its_key_is_an_error() {
    for (own, key) in
        [("bakup: null\n", "bakup"), ("etcd: {settings: {snapshot-cout: ~}}\n", "snapshot-cout")]
    {
        let fault = prod(&two(own, BASE), Access::Anywhere).unwrap_err();
        assert!(fault.contains("cluster.yaml:3:") && fault.contains(key), "{fault}");
    }
}

#[test]
fn a_later_base_wins_and_one_that_two_share_is_read_once() {
    let folder = two("", "extends: [a.yaml, b.yaml]");
    folder.write("shared/a.yaml", "extends: root.yaml\nssh: {user: a, port: 1}");
    folder.write("shared/b.yaml", "extends: root.yaml\nssh: {port: 2}");
    folder.write("shared/root.yaml", "etcd: {version: 3.5.30}\nssh: {user: root}");
    let ssh = prod(&folder, Access::Anywhere).unwrap().ssh;
    assert_eq!((ssh.user.as_deref(), ssh.port), (Some("a"), Some(2)));
}

#[test]
fn a_path_starts_at_the_file_that_has_it() {
    let base = "etcd: {version: 3.5.30, source: bin}\nssh: {password: {file: pw}}\nplaybooks: [site.yaml]\n\
                tls: {ca: {cert: ca.pem, key: ca-key.pem}}";
    let folder = two("ssh: {key: id}\n", base);
    folder.write("shared/site.yaml", "tasks: []");
    let (cluster, shared) =
        (prod(&folder, Access::Anywhere).unwrap(), folder.path("prod/../shared"));
    assert_eq!(cluster.etcd.source, Source::Path(shared.join("bin").display().to_string()));
    assert_eq!(cluster.ssh.password, Some(SecretRef::File(shared.join("pw"))));
    assert_eq!(cluster.tls.ca_key(), Some(&SecretRef::File(shared.join("ca-key.pem"))));
    assert_eq!(cluster.playbooks[0].file, shared.join("site.yaml"));
    assert_eq!(
        (cluster.ssh.key, cluster.tls.dir),
        (Some(folder.path("prod/id")), folder.path("prod/pki/prod"))
    );
}

#[test]
fn an_error_points_into_the_file_that_has_it() {
    let cases = [
        ("", "etcd:\n  version: 3.10"),
        ("", "etcd: {version: 3.5.30}\nssh:\n  usr: ops"),
        ("", "etcd: {version: 3.5.30}\nssh:\n  password: hunter2"),
        ("", "etcd: {service: etcd}"),
        ("", "etcd: {version: [3.5.30"),
        ("", "- etcd"),
        ("", "extends: ../prod/cluster.yaml"),
        ("", "extends: {file: a.yaml}"),
        ("", "extends: missing.yaml"),
        ("ssh:\n  user:\n", BASE),
        ("tls: [a]\n", BASE),
        ("leader: {prefer: [d]}\n", BASE),
        ("maintenance: {window: 02:00-04:00 CET}\n", BASE),
    ];
    let faults = cases.map(|(own, base)| prod(&two(own, base), Access::Anywhere).unwrap_err());
    insta::assert_snapshot!(faults.join("\n"));
}

#[test]
fn a_strangers_base_is_read_only_within_the_fleet_or_the_repository() {
    let folder = two("", "etcd: {version: 3.5.30}\nplaybooks: [site.yaml]");
    folder.write("shared/site.yaml", "tasks: []");
    assert!(
        prod(&folder, Access::InventoryFolder).unwrap_err().contains("outside the folder of -f")
    );
    assert_eq!(prod(&folder, Access::Subfolder).err(), None);
    folder.write(".git/HEAD", "");
    assert_eq!(prod(&folder, Access::InventoryFolder).err(), None);

    // The base's folder is opened up, and no other.
    folder.write("shared/base.yaml", "etcd: {version: 3.5.30}\nplaybooks: [../site.yaml]");
    folder.write("site.yaml", "tasks: []");
    assert!(
        prod(&folder, Access::InventoryFolder).unwrap_err().contains("outside the inventory's")
    );
    folder.write("shared/base.yaml", "extends: ../.git/HEAD");
    assert!(prod(&folder, Access::InventoryFolder).unwrap_err().contains("missing, hidden"));
}

#[test]
fn a_zone_that_the_quorum_rests_on_draws_a_warning() {
    let advice = |zones: [&str; 3]| {
        let mut cluster =
            read(format!("name: prod\netcd: {{version: 3.6.14}}\n{MEMBERS}")).unwrap();
        cluster
            .members
            .iter_mut()
            .zip(zones)
            .for_each(|(member, zone)| member.zone = zone.parse().ok());
        Vec::from_iter(cluster.advisories()).join("\n")
    };
    assert_eq!([advice(["x", "y", "z"]), advice([""; 3])], ["", ""]);
    assert!(advice(["x", "y", "x"]).starts_with("losing the zone x loses the quorum: 1 of 3"));
    assert_eq!(advice(["x", "y", ""]).lines().count(), 3);
}
