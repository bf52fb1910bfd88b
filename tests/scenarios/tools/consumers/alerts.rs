//! promtool on `export alerts`.

use super::*;

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn each_alert_fires_on_its_fault_and_on_nothing_else() -> Result<()> {
    let world = World::running(1, 1)?;
    world.write("alerts.yaml", &world.run("export alerts").exits(0).stdout);
    let promtool = |arguments| Run::of(&mut program(&world, "debian/usr/bin/promtool", arguments));
    promtool("check rules alerts.yaml").exits(0);

    // A series, its values a minute apart when all is well, and those that make the alerts fire.
    let (clock, fsync, commit) = (
        "0+60x200",
        "etcd_disk_wal_fsync_duration_seconds_bucket",
        "etcd_disk_backend_commit_duration_seconds_bucket",
    );
    let etcd = |name: &str, labels: &str| format!(r#"{name}{{job="etcd-lab"{labels}}}"#);
    let ours = |name: &str| format!(r#"etcdctl_provision_{name}{{etcd_cluster="lab"}}"#);
    let size = etcd("etcd_mvcc_db_total_size_in_bytes", "");
    let series = [
        (etcd("up", ""), "1x200", vec![("0x200", "EtcdMemberDown")]),
        (etcd("etcd_server_has_leader", ""), "1x200", vec![("0x200", "EtcdNoLeader")]),
        (etcd("etcd_server_quota_backend_bytes", ""), "100x200", vec![]),
        (
            size,
            "79x200",
            vec![("81x200", "EtcdQuotaNear"), ("96x200", "EtcdQuotaNear EtcdQuotaReached")],
        ),
        (etcd(fsync, r#",le="0.008""#), clock, vec![("0x200", "EtcdSlowLog")]),
        (etcd(fsync, r#",le="1""#), clock, vec![]),
        (etcd(fsync, r#",le="+Inf""#), clock, vec![]),
        (etcd(commit, r#",le="0.008""#), clock, vec![("0x200", "EtcdSlowCommits")]),
        (etcd(commit, r#",le="1""#), clock, vec![]),
        (etcd(commit, r#",le="+Inf""#), clock, vec![]),
        (
            ours("certificate_expiry_timestamp_seconds"),
            "9000000x200",
            vec![("90000x200", "EtcdCertificateExpiring")],
        ),
        (
            ours("backup_stored_timestamp_seconds"),
            clock,
            vec![("0x200", "EtcdChangesNotStored"), ("0+60x100", "EtcdChangesNotStored")],
        ),
        (ours("backup_snapshot_timestamp_seconds"), clock, vec![("0x200", "EtcdSnapshotOverdue")]),
        (
            ours("backup_gap_timestamp_seconds"),
            "0x99 6000x100",
            // The second is a follower that was away for hours, and the third one that restarts.
            vec![
                ("0x169 10200x30", "EtcdBackupGap"),
                ("_x170 10200x30", "EtcdBackupGap"),
                ("0x169 10200x5 0x25", "EtcdBackupGap"),
            ],
        ),
        (ours("backup_problems"), "0x200", vec![("1x200", "EtcdBackupStopped")]),
        (ours("watch_timestamp_seconds"), clock, vec![("0+60x100", "EtcdWatchStopped")]),
        (ours("watch_converged"), "1x200", vec![("0x200", "EtcdNotConverged")]),
    ];
    let faults = series.iter().flat_map(|(name, _, faults)| {
        faults.iter().map(move |(values, alerts)| (name.as_str(), *values, *alerts))
    });
    let tests = faults.chain([("", "", "")]).map(|(faulty, values, alerts)| {
        let input = series.iter().map(|(name, well, _)| json!({"series": name, "values": if name == faulty { values } else { well }}));
        let firing = alerts.split_whitespace().map(|alert| json!({"labels": format!(r#"{{alertname="{alert}"}}"#), "value": 1}));
        let expr = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
        json!({
            "interval": "1m",
            "input_series": Value::from_iter(input),
            "promql_expr_test": [{"expr": expr, "eval_time": "190m", "exp_samples": Value::from_iter(firing)}],
        })
    });
    let after_a_weekend = json!({
        "interval": "1m",
        "input_series": [{"series": ours("backup_stored_timestamp_seconds"), "values": clock}],
        "promql_expr_test": [{"expr": "count(ALERTS)", "eval_time": "3d", "exp_samples": [{"value": 1}]}],
    });
    let tests = tests.chain([after_a_weekend]);
    world.write(
        "tests.yaml",
        &json!({"rule_files": ["alerts.yaml"], "tests": Value::from_iter(tests)}).to_string(),
    );
    promtool("test rules tests.yaml").exits(0);

    // The names are those that etcd and the watcher really export.
    let _watcher = Background(world.spawn("apply --watch --metrics 127.0.0.1:9379"));
    let watched = wait_until("a round has ended", DEADLINE, || {
        Ok(world
            .page("http://127.0.0.1:9379/metrics")?
            .ok()
            .filter(|page| page.contains("watch_timestamp")))
    })?;
    world.edit(|inventory| inventory["etcd"]["metrics_port"] = json!(2381));
    world.apply("--allow downtime");
    let exported =
        watched + &world.page(&format!("http://{}:2381/metrics", world.host(0).address()))??;
    for (name, ..) in series.iter().filter(|(name, ..)| {
        !name.starts_with("up") && !name.contains("backup_s") && !name.contains("backup_gap")
    }) {
        assert!(exported.contains(&format!("\n{}", name.split('{').next().unwrap())), "{name}");
    }
    Ok(())
}
