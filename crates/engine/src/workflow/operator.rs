//! Whoever runs a command: what they have asked for, and how they are told and asked.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use provision_doctor::Finding;
use provision_inventory::Cluster;
use provision_plan::safety::require_name;
use provision_plan::saved::PlanDocument;
use provision_plan::state::{Overrides, Record};
use provision_plan::step::{Consent, Plan};

use super::consent::Question;
use crate::controller::backups;
use crate::observe::cluster;
use crate::session::{Access, Session};
use crate::{Executed, Failure};

/// The flags of a changing command.
#[derive(Clone)]
pub struct Options {
    /// The command line, as the history is to have it.
    pub command: String,
    pub dry_run: bool,
    pub yes: bool,
    pub allow: Vec<Consent>,
    pub overrides: Overrides,
    pub lock_timeout: Duration,
    pub health_timeout: Duration,
    /// How long `maintain` and `start` wait for a host.
    pub boot_timeout: Duration,
    /// In place of the default folder.
    pub backup_dir: Option<PathBuf>,
}

pub trait Operator {
    /// With a timeout, the session takes the cluster's lock.
    fn access(&self, cluster: &Cluster, lock_timeout: Option<Duration>) -> Access;

    /// What the plan that follows is going to clear.
    fn show_leftovers(&self, findings: &[Finding]);

    fn show_plan(&self, plan: &PlanDocument);

    /// Asks for `expected` to be typed. `None` where nobody is there to answer.
    fn confirm(&self, question: &Question) -> impl Future<Output = Option<String>>;

    /// Shows the progress of `run`, and gives it the flag that an interrupt raises.
    fn follow<T>(
        &self,
        plan: &Plan,
        run: impl AsyncFnOnce(Arc<AtomicBool>) -> T,
    ) -> impl Future<Output = T>;

    /// `state` is how the cluster stands, unless that is no news.
    fn show_done(&self, executed: &Executed, took: Duration, state: Option<String>);

    fn is_interrupted(&self) -> bool;
}

/// A session that changes nothing.
pub async fn look(operator: &impl Operator, cluster: &Cluster) -> Result<Session, Failure> {
    let session = look_at_any(operator, cluster).await?;
    let Err(refusal) = require_name(cluster, &session.seen) else { return Ok(session) };
    // One host that was put to other use must not end the backups of the rest.
    let is_named = |record: &Record| record.cluster == cluster.name;
    if session.seen.seen().any(|(_, host)| host.record.as_ref().is_some_and(is_named)) {
        session.warn(&refusal.to_string());
        return Ok(session);
    }
    session.close().await;
    Err(refusal.into())
}

/// The same, even if the hosts are another cluster's.
pub(super) async fn look_at_any(
    operator: &impl Operator,
    cluster: &Cluster,
) -> Result<Session, Failure> {
    open(operator, cluster, &Overrides { only_looks: true, ..Overrides::default() }, None).await
}

pub(super) async fn open(
    operator: &impl Operator,
    cluster: &Cluster,
    overrides: &Overrides,
    lock_timeout: Option<Duration>,
) -> Result<Session, Failure> {
    let session =
        cluster::open(cluster, operator.access(cluster, lock_timeout), overrides.clone()).await?;
    let is_known = |name: &str| {
        let mut former = session.seen.former.iter();
        cluster.member(name).is_some()
            || former.any(|(id, host)| id.0 == name || host.listed.name.as_str() == name)
    };
    // A rerun of a command that has forgotten a host still carries its name.
    for name in overrides.give_up.iter().filter(|name| !is_known(name)) {
        session.warn(&format!("--give-up {name}: the cluster has no such member"));
    }
    Ok(session)
}

impl Options {
    pub(super) fn backup_folder(&self, cluster: &Cluster) -> std::path::PathBuf {
        self.backup_dir.clone().unwrap_or_else(|| backups::default_folder(cluster))
    }
}
