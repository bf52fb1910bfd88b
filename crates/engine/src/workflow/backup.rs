//! `backup`: saves a snapshot, or lists those that there are.

use std::path::Path;

use provision_plan::state::code::Code;
use provision_plan::step::refusal::Refusal;

use crate::controller::backups::Manifest;
use crate::failure::Failure;
use crate::session::snapshots::{save, stream};
use crate::{Event, Session};

/// Where `backup` writes.
pub enum Destination<'a> {
    File(&'a Path),
    Stdout,
}

/// From the member that is named, or else from one that has just shown itself up to date: a
/// follower if there is one, to spare the leader the work.
pub async fn take_backup(
    session: &Session,
    from: Option<&str>,
    to: Destination<'_>,
) -> Result<Manifest, Failure> {
    let pulses = session.seen.pulses();
    let serving = pulses.iter().filter_map(|(id, pulse)| Some((id, pulse.serving()?)));
    let best = serving.min_by_key(|(_, report)| report.is_leader()).map(|(id, _)| id.0.as_str());
    let name = from.or(best).ok_or_else(|| match session.seen.record() {
        None if session.nodes.len() == session.seen.hosts.len() => Refusal::NoCluster.into(),
        _ => {
            let hint =
                "run `status`; --from MEMBER saves what one running member has, which may be stale";
            Failure::refused(Code::QuorumLost, "no member has a quorum behind it", hint)
        }
    })?;
    let (node, events) = (session.member_node(name)?, &session.access.events);
    if pulses.get(&node.id).and_then(|pulse| pulse.serving()).is_none() {
        events(Event::Note(&format!(
            "{name} has no quorum behind it, so its snapshot may be stale"
        )));
    }
    let what = format!("a snapshot from {name}");
    let progress = |done, total| events(Event::Download { what: &what, done, total: Some(total) });
    match to {
        Destination::File(path) => Ok(save(&session.cluster, node, path, progress).await?.manifest),
        Destination::Stdout => stream(&session.cluster, node, tokio::io::stdout(), progress).await,
    }
}
