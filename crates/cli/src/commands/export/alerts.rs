//! Prometheus's alerting rules for a cluster, its backups and its watcher.

use provision_engine::Failure;
use provision_engine::workflow::metrics::Metric;
use serde_json::{Value, json};

use super::Exported;
use crate::context::Context;

pub fn rules(context: &Context) -> Result<Exported, Failure> {
    let cluster = context.load()?;
    let name = &cluster.name;
    let etcd = |metric: &str| format!(r#"{metric}{{job="etcd-{name}"}}"#);
    let ours = |metric: Metric| format!(r#"{}{{etcd_cluster="{name}"}}"#, metric.name());
    let older = |metric, seconds: u32| format!("time() - {} > {seconds}", ours(metric));
    // A program that has ended exports nothing, and one that was never started is not missed.
    // The range is as long as Prometheus keeps samples by default.
    let gone =
        |metric| format!("max_over_time({0}[15d]) unless on (etcd_cluster) {0}", ours(metric));
    let slow = |histogram, seconds: f32| {
        format!("histogram_quantile(0.99, rate({}[5m])) > {seconds}", etcd(histogram))
    };
    let full = |part: f32| {
        format!(
            "{} / {} > {part}",
            etcd("etcd_mvcc_db_total_size_in_bytes"),
            etcd("etcd_server_quota_backend_bytes")
        )
    };
    let (critical, warning) = ("critical", "warning");
    let all = [
        (
            "EtcdMemberDown",
            format!("{} == 0", etcd("up")),
            "3m",
            warning,
            "a member does not answer",
        ),
        (
            "EtcdNoLeader",
            format!("{} == 0", etcd("etcd_server_has_leader")),
            "1m",
            critical,
            "a member has no leader",
        ),
        ("EtcdQuotaNear", full(0.8), "10m", warning, "the database is past 80% of its quota"),
        (
            "EtcdQuotaReached",
            full(0.95),
            "1m",
            critical,
            "the database is past 95% of its quota, at which writes stop",
        ),
        (
            "EtcdSlowLog",
            slow("etcd_disk_wal_fsync_duration_seconds_bucket", 0.1),
            "10m",
            warning,
            "a member's disk is slow to sync the log",
        ),
        (
            "EtcdSlowCommits",
            slow("etcd_disk_backend_commit_duration_seconds_bucket", 0.25),
            "10m",
            warning,
            "a member's disk is slow to commit",
        ),
        (
            "EtcdCertificateExpiring",
            format!(
                "{} - time() < {}",
                ours(Metric::CertificateExpiry),
                (cluster.tls.renew_before.as_secs() / 2).min(7 * 86_400)
            ),
            "10m",
            warning,
            "a member's certificate should have been renewed by now",
        ),
        (
            "EtcdChangesNotStored",
            format!("{} or ({})", older(Metric::Stored, 120), gone(Metric::Stored)),
            "3m",
            critical,
            "changes do not reach the backup store",
        ),
        (
            "EtcdSnapshotOverdue",
            older(Metric::Snapshot, 7200),
            "15m",
            critical,
            "the store's newest snapshot is over two hours old",
        ),
        (
            "EtcdBackupGap",
            format!("time() - max_over_time({}[1h]) < 3600", ours(Metric::Gap)),
            "0m",
            warning,
            "the stored changes have a gap, or the cluster was taken back; see the follower's log",
        ),
        (
            "EtcdBackupStopped",
            format!("{} > 0", ours(Metric::BackupProblems)),
            "5m",
            critical,
            "a backup is overdue or has failed",
        ),
        (
            "EtcdWatchStopped",
            format!("{} or ({})", older(Metric::Looked, 1800), gone(Metric::Looked)),
            "5m",
            warning,
            "apply --watch has stopped",
        ),
        (
            "EtcdNotConverged",
            format!("{} == 0", ours(Metric::Converged)),
            "15m",
            warning,
            "the cluster is not what its inventory says",
        ),
    ];
    let rules = all.into_iter().map(|(alert, expr, lasting, severity, summary)| {
        json!({
            "alert": alert,
            "expr": expr,
            "for": lasting,
            "labels": {"severity": severity, "etcd_cluster": name},
            "annotations": {"summary": format!("{name}: {summary}")},
        })
    });
    let comment = "These read the job of `export prometheus`, and the --metrics of `backup \
                   --follow` and `apply --watch`.";
    Ok(Exported::one(
        Some(comment.into()),
        json!({"groups": [{"name": format!("etcd-{name}"), "rules": Value::from_iter(rules)}]}),
    ))
}
