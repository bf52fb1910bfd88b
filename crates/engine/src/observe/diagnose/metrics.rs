//! What running members say of their peers and their disks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_doctor::diagnosis::{Metrics, idle_links};
use provision_plan::state::{HostId, MemberId};

use crate::Session;

/// A member that has just started serves a moment before all of its peers have called it again.
const RECONNECTION: Duration = Duration::from_millis(1500);
/// With fewer, one slow write at the start would be the 99th percentile.
const FEWEST_SAMPLES: f64 = 200.0;

/// The metrics of the members that serve, read again for a moment while they show an idle link.
pub(super) async fn settled(session: &Session) -> BTreeMap<HostId, Metrics> {
    let (statuses, began) = (session.seen.statuses(), Instant::now());
    loop {
        let serving = statuses.iter().filter(|(_, status)| status.serving().is_some());
        let pages = serving.map(|(id, _)| async move {
            let page = session.nodes.get(id)?.client().ok()?.get("/metrics").await;
            let page = page.inspect_err(|error| tracing::info!("{id}: {error}")).ok()?;
            Some((id.clone(), parse(&page)))
        });
        let metrics = join_all(pages).await.into_iter().flatten().collect();
        if idle_links(&statuses, &metrics).is_empty() || began.elapsed() > RECONNECTION {
            return metrics;
        }
        tokio::time::sleep(RECONNECTION / 6).await;
    }
}

fn parse(page: &str) -> Metrics {
    let active = series(page, "etcd_network_active_peers", "Remote").filter(|(_, up)| *up > 0.0);
    Metrics {
        active_peers: active.filter_map(|(id, _)| MemberId::try_from(id.to_owned()).ok()).collect(),
        wal_fsync: slowest_hundredth(page, "etcd_disk_wal_fsync_duration_seconds_bucket"),
        backend_commit: slowest_hundredth(page, "etcd_disk_backend_commit_duration_seconds_bucket"),
    }
}

/// The value of one label, and of the metric, for each of its series.
fn series<'a>(page: &'a str, metric: &'a str, label: &str) -> impl Iterator<Item = (&'a str, f64)> {
    page.lines().filter_map(move |line| {
        let (labels, value) = line.strip_prefix(metric)?.strip_prefix('{')?.split_once("} ")?;
        let found =
            labels.split(',').find_map(|pair| pair.strip_prefix(label)?.strip_prefix('='))?;
        Some((found.trim_matches('"'), value.parse().ok()?))
    })
}

/// The highest bound of a histogram that more than one sample in a hundred exceeds.
fn slowest_hundredth(page: &str, metric: &str) -> Option<Duration> {
    let buckets: Vec<_> = series(page, metric, "le").collect();
    let total = buckets.last().map(|(_, count)| *count).filter(|total| *total >= FEWEST_SAMPLES)?;
    let exceeded = buckets.iter().rfind(|(_, count)| *count < 0.99 * total);
    Duration::try_from_secs_f64(exceeded.map_or(Some(0.0), |(bound, _)| bound.parse().ok())?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_and_percentiles_are_read_from_a_page() {
        let metrics = parse(
            r#"# TYPE etcd_network_active_peers gauge
etcd_network_active_peers{Local="a",Remote="b"} 1
etcd_network_active_peers{Local="a",Remote="c"} 0
etcd_disk_wal_fsync_duration_seconds_bucket{le="0.008"} 900
etcd_disk_wal_fsync_duration_seconds_bucket{le="0.016"} 980
etcd_disk_wal_fsync_duration_seconds_bucket{le="0.032"} 995
etcd_disk_wal_fsync_duration_seconds_bucket{le="+Inf"} 1000
etcd_disk_backend_commit_duration_seconds_bucket{le="0.064"} 1
etcd_disk_backend_commit_duration_seconds_bucket{le="+Inf"} 9"#,
        );
        assert_eq!(metrics.active_peers, [MemberId(0xb)].into());
        assert_eq!(metrics.wal_fsync, Some(Duration::from_millis(16)));
        assert_eq!(metrics.backend_commit, None);
    }
}
