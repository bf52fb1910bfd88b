//! Patroni with PostgreSQL, and Prometheus.

use std::os::unix::fs::chown;

use super::*;

const NOBODY: u32 = 65534;
const DEBIANS: &str = "debian/usr/lib/python3/dist-packages";

/// `package` is the folder that holds Patroni's Python package.
fn start_patroni(world: &World, home: &std::path::Path, package: &str) -> Result<Server> {
    let dir = home.display();
    for file in ["ca.pem", "patroni.pem", "patroni-key.pem"] {
        fs::copy(world.path("pki/lab").join(file), home.join(file))?;
        chown(home.join(file), Some(NOBODY), None)?;
    }
    chown(home, Some(NOBODY), None)?;
    let block = world.run(&format!("export patroni --client patroni --cert-dir {dir}")).exits(0);
    let postgresql = fs::read_dir(fetched("debian/usr/lib/postgresql"))?.next().unwrap()?.path();
    let address = world.lab.hub_address();
    let config = format!(
        "{}scope: shop\nname: pg1\nbootstrap: {{dcs: {{ttl: 20, loop_wait: 2, retry_timeout: 9}}}}\n\
         restapi: {{listen: '{address}:8008', connect_address: '{address}:8008'}}\n\
         postgresql:\n  listen: 127.0.0.1:5432\n  connect_address: {address}:5432\n  \
         data_dir: {dir}/data\n  bin_dir: {}/bin\n  pgpass: {dir}/pgpass\n  \
         parameters: {{unix_socket_directories: {dir}}}\n  \
         authentication: {{superuser: {{username: postgres}}, replication: {{username: copy}}}}\n",
        block.never_says("sesame").stdout,
        postgresql.display(),
    );
    fs::write(home.join("patroni.yaml"), config)?;

    // PostgreSQL refuses to run as root. Ending the PID namespace ends it along with Patroni.
    let mut command = world.lab.command("unshare");
    command.args([
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        "\"$@\"; :",
        "sh",
    ]);
    command.arg("setpriv").args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
    command.args(["--clear-groups", "/usr/bin/python3", "-m", "patroni"]);
    command.arg("patroni.yaml").current_dir(home).env("HOME", home);
    let libraries = format!("debian/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    command.env("LD_LIBRARY_PATH", fetched(&libraries));
    command.env("PYTHONPATH", std::env::join_paths([package, DEBIANS].map(fetched))?);
    command.envs([("PATRONI_ETCD3_PASSWORD", "sesame"), ("PATRONI_ETCD3_PROTOCOL", "https")]);
    Server::start(&mut command, world.path("patroni.log"))
}

/// How many renewals reached etcd in the moment in which it shut down. Its gateway then answers
/// with an error that Patroni does not try again, whatever the tokens are.
fn met_a_closing_gateway(log: &str) -> usize {
    let signs = ["malformed header", "without sending trailers", "code: 14>"];
    let renewals = log.lines().zip(log.lines().skip(1));
    let failed = renewals.filter(|(_, next)| next.ends_with("failed to update leader lock"));
    failed.filter(|(cause, _)| signs.iter().any(|sign| cause.contains(sign))).count()
}

/// Lets Patroni lead through a rolling restart and a new role, and then beyond its token's lifetime.
fn leads_throughout(release: &Release, package: &str, asks: bool) -> Result<World> {
    let world = World::new(3, 3)?;
    world.set_release(release);
    world.set_setting("auth-token-ttl", json!(10));
    world.write("password", "sesame");
    world.edit(|inventory| {
        inventory["auth"] = json!({
            "roles": {"patroni": [{"prefix": "/service/", "access": "readwrite"}]},
            "users": {"patroni": {"roles": ["patroni"], "password": {"file": "password"}}},
        });
    });
    world.apply("--yes");
    world.etcdctl("auth status").exits(0).says("Authentication Status: true");
    world.run("certs issue patroni --empty-cn").exits(0);

    let home = tempfile::tempdir()?;
    let _patroni = start_patroni(&world, home.path(), package)?;
    await_output("Patroni has taken its leader key", "pg1", || {
        world.etcdctl("get /service/shop/leader")
    })?;

    world.run("etcdctl -- get /service/shop/leader").exits(0).says("pg1");
    let log = || fs::read_to_string(world.path("patroni.log")).unwrap();
    let await_rounds = |rounds| {
        let count = || log().matches("the leader with the lock").count();
        let wanted = count() + rounds;
        wait_until("Patroni has renewed its lock", DEADLINE, || {
            Ok((count() >= wanted).then_some(()))
        })
    };
    await_rounds(1)?;
    world.run("restart").exits(if asks { 4 } else { 0 });
    world.run("restart --allow cutoff").exits(0);
    world.etcdctl("role add unrelated").exits(0);
    await_rounds(8)?;
    assert_eq!(log().matches("Demoting self").count(), met_a_closing_gateway(&log()), "{}", log());
    Ok(world)
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn debians_patroni_leads_throughout_where_no_consent_is_asked() -> Result<()> {
    leads_throughout(&Release::v3_5_old()?, DEBIANS, false).map(drop)
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn with_auth_on_the_newest_patroni_leads_throughout_and_prometheus_scrapes() -> Result<()> {
    let world = leads_throughout(&Release::v3_5()?, "patroni", true)?;
    world.run("certs issue prometheus").exits(0);
    let job = world.run("export prometheus --client prometheus").exits(0).stdout;
    world.write("prometheus.yaml", &format!("{job}global: {{scrape_interval: 1s}}\n"));
    let promtool = |arguments| Run::of(&mut program(&world, "debian/usr/bin/promtool", arguments));
    promtool("check config prometheus.yaml").exits(0);
    let flags = "--config.file=prometheus.yaml --storage.tsdb.path=series \
                 --web.listen-address=127.0.0.1:9090";
    let mut prometheus = program(&world, "debian/usr/bin/prometheus", flags);
    let _prometheus = Server::start(&mut prometheus, world.path("prometheus.log"))?;
    await_output("Prometheus has scraped three members", "=> 3 ", || {
        promtool(
            r#"query instant http://127.0.0.1:9090 sum(etcd_server_has_leader{job="etcd-lab"})"#,
        )
    })
}
