//! The figures of a command that keeps running, as Prometheus reads them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use provision_inventory::Name;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Stored,
    Snapshot,
    Gap,
    BackupFailures,
    Looked,
    Converged,
    WatchFailures,
    BackupProblems,
    CertificateExpiry,
}

impl Metric {
    /// Its name, and what it is.
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Stored => {
                ("backup_stored_timestamp_seconds", "The store has every change up to this time.")
            }
            Self::Snapshot => (
                "backup_snapshot_timestamp_seconds",
                "When the newest snapshot in the store was taken.",
            ),
            Self::Gap => (
                "backup_gap_timestamp_seconds",
                "When this follower last had to start a new window, or 0.",
            ),
            Self::BackupFailures => {
                ("backup_failures_total", "Failed attempts to read or store something.")
            }
            Self::Looked => ("watch_timestamp_seconds", "When the last round ended."),
            Self::Converged => {
                ("watch_converged", "Whether the cluster was then what the inventory says.")
            }
            Self::WatchFailures => ("watch_failures_total", "Failed attempts to heal."),
            Self::BackupProblems => {
                ("backup_problems", "How many backups are overdue or have failed.")
            }
            Self::CertificateExpiry => (
                "certificate_expiry_timestamp_seconds",
                "When the first certificate of a member expires.",
            ),
        }
    }

    pub fn name(self) -> String {
        format!("etcdctl_provision_{}", self.describe().0)
    }
}

#[derive(Clone, Default)]
pub struct Metrics {
    values: Arc<Mutex<BTreeMap<Metric, i64>>>,
    pub(super) are_served: bool,
}

impl Metrics {
    /// Serves them over plain HTTP, under any path, until the process ends.
    pub async fn serve(address: Option<SocketAddr>, cluster: &Name) -> Result<Self, Failure> {
        let metrics = Self { are_served: address.is_some(), ..Self::default() };
        let Some(address) = address else { return Ok(metrics) };
        let listener = TcpListener::bind(address).await.map_err(|cause| {
            Failure::bad_input(
                format!("cannot serve metrics on {address}: {cause}"),
                "give --metrics a free port on an address of this machine",
            )
        })?;
        let (served, cluster) = (metrics.clone(), cluster.clone());
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(tokio::time::timeout(
                        Duration::from_secs(5),
                        answer(stream, served.page(&cluster)),
                    ))),
                    Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
                }
            }
        });
        Ok(metrics)
    }

    pub(super) fn set(&self, metric: Metric, value: i64) {
        self.values.lock().unwrap_or_else(PoisonError::into_inner).insert(metric, value);
    }

    pub(super) fn count(&self, metric: Metric) {
        *self.values.lock().unwrap_or_else(PoisonError::into_inner).entry(metric).or_default() += 1;
    }

    fn page(&self, cluster: &Name) -> String {
        let values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        let entries = values.iter().map(|(metric, value)| {
            let (name, help) = (metric.name(), metric.describe().1);
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name}{{etcd_cluster=\"{cluster}\"}} {value}\n")
        });
        entries.collect()
    }
}

async fn answer(mut stream: TcpStream, page: String) -> std::io::Result<()> {
    let mut head = BufReader::new((&mut stream).take(1 << 16)).lines();
    while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let head = format!(
        "Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close",
        page.len()
    );
    stream.write_all(format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{page}").as_bytes()).await
}
