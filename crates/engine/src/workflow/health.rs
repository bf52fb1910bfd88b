//! `status` and `doctor`.

use std::path::Path;
use std::time::{Duration, Instant};

use provision_doctor::status::ClusterStatus;
use provision_doctor::{Finding, status};
use provision_inventory::Cluster;
use provision_plan::safety::{Health, assess};

use super::operator::{Operator, look, look_at_any};
use crate::Failure;
use crate::controller::local;
use crate::observe::backups::backups;
use crate::observe::cluster::observe_again;
use crate::observe::data::{compare_keys, inspect_members};
use crate::observe::diagnose::bundle::{is_a_bundle, write_bundle};
use crate::observe::diagnose::{diagnose, find_idle_links};

/// Looks again for as long as `wait` while the cluster is not healthy.
pub async fn status(
    operator: &impl Operator,
    cluster: &Cluster,
    wait: Duration,
    thorough: bool,
) -> Result<ClusterStatus, Failure> {
    let deadline = Instant::now() + wait;
    let mut session = look(operator, cluster).await?;
    session.overrides.thorough = thorough;
    loop {
        let (agreement, idle, backups) =
            tokio::join!(compare_keys(&session), find_idle_links(&session), backups(&session));
        inspect_members(&mut session, agreement).await;
        let status = status::describe(cluster, &session.seen, &idle, &backups);
        if status.health == Health::Healthy || Instant::now() >= deadline {
            session.close().await;
            return Ok(status);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
        observe_again(&mut session).await?;
    }
}

pub async fn doctor(
    operator: &impl Operator,
    cluster: &Cluster,
    bundle: Option<&Path>,
) -> Result<(Health, Vec<Finding>), Failure> {
    if let Some(path) = bundle {
        local::require_replaceable(path, "a bundle", || is_a_bundle(path))?;
    }
    let mut session = look_at_any(operator, cluster).await?;
    session.overrides.thorough = true;
    let diagnosis = diagnose(&mut session).await;
    let (health, _) = assess(&session.seen);
    let saved = match bundle {
        Some(path) => write_bundle(&session, path, &diagnosis).await,
        None => Ok(()),
    };
    session.close().await;
    saved.map(|()| (health, diagnosis.findings))
}
