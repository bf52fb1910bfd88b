//! A store in an S3 server, and the manual's way to open a snapshot with the stock tools.

use super::*;
use crate::store::{Follower, content};

const LOGIN: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "operator"),
    ("AWS_SECRET_ACCESS_KEY", "open-sesame"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:9000"),
];

fn start_minio(world: &World) -> Result<Server> {
    let mut command =
        program(world, "minio/bin/minio", "server --address 127.0.0.1:9000 --quiet buckets");
    command.envs([
        ("MINIO_ROOT_USER", LOGIN[0].1),
        ("MINIO_ROOT_PASSWORD", LOGIN[1].1),
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
    ]);
    Server::start(&mut command, world.path("minio.log"))
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn a_bucket_holds_a_cluster_through_an_outage() -> Result<()> {
    let world = World::new(1, 1)?;
    let tools =
        format!("PATH={}:{}:$PATH", fetched("minio/bin").display(), Release::v3_5()?.dir.display());
    let recipient =
        shell(&world, &format!("{tools}; age-keygen -o identity; age-keygen -y identity"))
            .exits(0)
            .stdout;
    let backup = json!({"store": "s3://backups/etcd", "recipients": [recipient.trim()], "identity": {"file": "identity"}});
    world.edit(|inventory| inventory["backup"] = backup);
    world.apply("");
    fs::create_dir_all(world.path("buckets/backups"))?;
    let minio = start_minio(&world)?;
    let command = |arguments: &str| {
        let mut command = world.command(arguments);
        command.envs(LOGIN);
        command
    };
    let run = |arguments: &str| Run::of(&mut command(arguments));
    await_output("the server answers", "No snapshot", || run("backup --list"))?;
    Run::of(command("backup").env("AWS_SECRET_ACCESS_KEY", "not-sesame"))
        .exits(1)
        .says("403")
        .never_says("sesame");

    // Enough that does not compress for an upload in several parts.
    let etcdctl = r#"eval "$("$0" export env)"; for key in $(seq 30); do head -c 1000000 /dev/urandom | etcdctl put noise$key; done"#;
    shell(&world, &format!("{tools}; {etcdctl}")).exits(0);
    let follower =
        Follower::of(&mut command("backup --follow --interval 1s"), world.path("follower.log"))?;
    follower.await_line("snapshot: s3://backups/etcd/lab/")?;
    drop(minio);
    world.etcdctl("put /during outage").exits(0);
    follower.await_line("store-failed")?;
    run("doctor").exits(3).says("s3://backups/etcd");
    let _minio = start_minio(&world)?;
    follower.await_line("shipped: ")?;
    let (revision, before) = content(&world);
    await_output("the store has everything", &format!("to {revision} "), || run("backup --list"))?;
    drop(follower);
    run("status").exits(0);
    assert_eq!(world.host(0).sh("grep -rl open-sesame /etc /opt /var/lib /home || true")?, "");

    world.host(0).reinstall()?;
    run("restore latest --yes").exits(0);
    assert_eq!(content(&world).1, before);

    crate::store::use_store(&world, "store");
    world.edit(|inventory| inventory["backup"]["recipients"] = json!([recipient.trim()]));
    let saved = world.run("backup --format json").exits(0).json()["path"].take();
    let manual = include_str!("../../../../docs/reference/store.md");
    let recipe = manual
        .split("```")
        .find(|block| block.contains("age --decrypt"))
        .unwrap()
        .trim_start_matches("sh");
    let recipe = recipe
        .replace("SNAPSHOT.db.zst.age", saved.as_str().unwrap())
        .replace("secrets/backup", "identity");
    shell(&world, &format!("set -e; {tools}; {recipe}")).exits(0);
    assert!(world.path("restored/member/snap/db").exists());
    Ok(())
}
