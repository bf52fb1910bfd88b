//! Reads the history of runs. Every host has all of it, but for what it has missed.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use provision_plan::state::stored::StoredError;
use provision_plan::state::{HISTORY_FORMAT, HostId, RunEntry, RunName, layout, stored};

use crate::session::history::Listings;
use crate::session::{Script, Session};

/// Why an entry was not read from a host.
pub(crate) struct Fault {
    pub message: String,
    pub kind: FaultKind,
}

#[derive(PartialEq, Eq)]
pub(crate) enum FaultKind {
    Unread,
    Damaged,
    Newer,
}

fn script(session: &Session) -> Script {
    let mut script = Script::reading(&session.cluster, &[include_str!("history.sh")]);
    script.set("history", layout::history(&session.cluster));
    script
}

/// The hosts that have this cluster's record.
pub(crate) fn keepers(session: &Session) -> impl Iterator<Item = &HostId> {
    let hosts = session.seen.seen().filter(|(_, host)| {
        host.record.as_ref().is_some_and(|record| record.cluster == session.cluster.name)
    });
    hosts.map(|(id, _)| id)
}

/// A host that cannot be asked is left out, with a warning.
pub(crate) async fn list(session: &Session) -> Listings {
    let asked = keepers(session).filter_map(|id| session.nodes.get(id)).map(async |node| {
        let facts = node.read(script(session).call("list_runs", &[])).await;
        let facts = facts.inspect_err(|failure| session.warn(&failure.message)).ok()?;
        Some((
            node.id.clone(),
            facts.all("run").filter_map(|[name]| RunName::parse(name)).collect(),
        ))
    });
    join_all(asked).await.into_iter().flatten().collect()
}

/// Each from the first host that has a sound copy. The faults are of those of which none has.
pub(crate) async fn read(
    session: &Session,
    listings: &Listings,
    mut wanted: BTreeSet<&RunName>,
) -> (BTreeMap<RunName, RunEntry>, Vec<Fault>) {
    let (mut entries, mut faults) = (BTreeMap::new(), BTreeMap::new());
    for (id, listed) in listings {
        let names = Vec::from_iter(listed.iter().filter(|name| wanted.contains(name)));
        let Some(node) = session.nodes.get(id).filter(|_| !names.is_empty()) else { continue };
        let facts = node.read_partly(script(session).call_with("see_runs", &names)).await;
        for name in names {
            let text =
                facts.as_ref().ok().and_then(|all| all.named_file("entry", &name.to_string()));
            let entry = text.map(|text| stored::parse::<RunEntry>(text, HISTORY_FORMAT));
            let (fault, kind) = match entry {
                Some(Ok(entry)) if entry.name() == *name => {
                    wanted.remove(name);
                    faults.remove(name);
                    entries.insert(name.clone(), entry);
                    continue;
                }
                Some(Ok(_)) => ("is of another run".into(), FaultKind::Damaged),
                Some(Err(fault @ StoredError::Damaged(_))) => {
                    (fault.to_string(), FaultKind::Damaged)
                }
                Some(Err(fault)) => (fault.to_string(), FaultKind::Newer),
                None => ("cannot be read".into(), FaultKind::Unread),
            };
            let path = layout::history(&session.cluster).join(&name.to_string());
            faults.insert(name, Fault { message: format!("{path} on {id} {fault}"), kind });
        }
    }
    (entries, faults.into_values().collect())
}
