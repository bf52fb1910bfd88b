//! `history`, and the entry that each run adds to it.

use std::collections::BTreeSet;
use std::path::Path;

use provision_inventory::Cluster;
use provision_plan::saved::PlanDocument;
use provision_plan::state::{
    Code, HISTORY_FORMAT, HostObservation, RunEntry, RunName, RunResult, RunStep, timestamp,
};
use provision_plan::step::{Action, Plan, Refusal, Scope};

use super::operator::{Operator, Options, look};
use super::provenance;
use crate::controller::checkout::Repository;
use crate::controller::saved_history;
use crate::observe::history::{Fault, FaultKind, keepers, list, read};
use crate::session::Session;
use crate::session::history::History;
use crate::{Failure, clock};

/// With these, an entry stays well below the largest file that is read from a host.
const MOST_STEPS: usize = 400;
const LONGEST_TEXT: usize = 200;

/// The oldest first, or only those with this number. Once the cluster is reset, they are from `folder`.
pub async fn entries(
    operator: &impl Operator,
    cluster: &Cluster,
    number: Option<u32>,
    folder: &Path,
) -> Result<Vec<RunEntry>, Failure> {
    let session = look(operator, cluster).await?;
    let entries = gather(&session, number, folder).await;
    session.close().await;
    entries
}

async fn gather(
    session: &Session,
    number: Option<u32>,
    folder: &Path,
) -> Result<Vec<RunEntry>, Failure> {
    let is_wanted = |own: u32| number.is_none_or(|number| number == own);
    let unseen = session.seen.hosts.iter().filter_map(|(id, observed)| match observed {
        HostObservation::Unseen(why) => Some((id.clone(), why.clone())),
        HostObservation::Seen(_) => None,
    });
    let (unseen, listings) = (Vec::from_iter(unseen), list(session).await);
    if listings.is_empty() {
        if !unseen.is_empty() {
            return Err(Refusal::CannotSee { hosts: unseen, can_give_up: false }.into());
        }
        if keepers(session).next().is_some() {
            return Err(Failure::failed(
                Code::HostUnusable,
                "no host's history can be read",
                "run `doctor`",
            ));
        }
        let (path, mut entries) =
            saved_history::newest(&session.cluster, folder)?.ok_or(Refusal::NoCluster)?;
        session.note(&format!("no host holds the cluster, so this is from {}", path.display()));
        entries.retain(|entry| is_wanted(entry.number));
        return Ok(entries);
    }
    for (id, why) in unseen {
        session.warn(&format!("a run that only {id} knows of would be missing: {}", why.message));
    }
    let names = RunName::to_keep(listings.values().flatten()).into_iter();
    let (entries, faults) =
        read(session, &listings, names.filter(|name| is_wanted(name.number)).collect()).await;
    tell_of(session, faults)?;
    Ok(entries.into_values().collect())
}

/// Puts the hosts' history beside a backup, for a restore after all of them are lost.
pub(super) async fn save(session: &Session, folder: &Path) -> Result<(), Failure> {
    let listings = list(session).await;
    let names = RunName::to_keep(listings.values().flatten()).into_iter();
    let (entries, faults) = read(session, &listings, names.collect()).await;
    tell_of(session, faults)?;
    let entries = Vec::from_iter(entries.into_values());
    // Backups are far more frequent than runs, and nothing prunes these files.
    let saved = saved_history::newest(&session.cluster, folder).unwrap_or_default();
    if entries.is_empty() || saved.is_some_and(|(_, saved)| saved == entries) {
        return Ok(());
    }
    saved_history::write(&saved_history::new_path(&session.cluster, folder), entries)
}

fn tell_of(session: &Session, faults: Vec<Fault>) -> Result<(), Failure> {
    faults.into_iter().try_for_each(|Fault { message, kind }| {
        let hint = "use the release of etcdctl-provision that wrote it, or a later one";
        match kind {
            FaultKind::Newer => return Err(Failure::refused(Code::HostUnusable, message, hint)),
            FaultKind::Unread | FaultKind::Damaged => {
                session.warn(&format!("{message}, so that run is left out"))
            }
        }
        Ok(())
    })
}

/// All that the executor needs to write this plan's run into the history, unless it changes no host.
pub(super) async fn prepare(
    session: &Session,
    plan: &Plan,
    options: &Options,
) -> Result<Option<History>, Failure> {
    if plan.effects().all(|effects| effects.scope == Scope::Controller) {
        return Ok(None);
    }
    let (listings, folder) = (list(session).await, options.backup_folder(&session.cluster));
    let is_listed_everywhere = |name: &&RunName| {
        session.nodes.keys().all(|id| listings.get(id).is_some_and(|listed| listed.contains(name)))
    };
    let names = RunName::to_keep(listings.values().flatten()).into_iter();
    let wanted =
        BTreeSet::from_iter(names.filter(|name| plan.saves_history || !is_listed_everywhere(name)));
    let (mut earlier, faults) = read(session, &listings, wanted).await;
    if plan.saves_history {
        let is_unread = faults.iter().any(|fault| fault.kind == FaultKind::Unread);
        if is_unread || (listings.is_empty() && keepers(session).next().is_some()) {
            let message = "the history of runs cannot be read whole, and so cannot be saved";
            let refusal = Failure::refused(
                Code::HostUnusable,
                message,
                "put that right, or pass --no-backup",
            );
            return Err(refusal.with_evidence(faults.into_iter().map(|fault| fault.message)));
        }
        tell_of(session, faults)?;
    }
    let restores = plan.steps.iter().any(|step| matches!(step.action, Action::Unpack(_)));
    if restores && listings.values().all(BTreeSet::is_empty) {
        let saved = saved_history::newest(&session.cluster, &folder)
            .inspect_err(|failure| session.warn(&format!("{failure}, so the history starts anew")));
        let entries = saved.into_iter().flatten().flat_map(|(path, entries)| {
            let path = path.display();
            session.note(&format!(
                "the history goes on from {path}, which lacks any run since it was saved"
            ));
            entries
        });
        // A token becomes part of a file's name.
        earlier.extend(
            entries.filter_map(|entry| Some((RunName::parse(&entry.name().to_string())?, entry))),
        );
    }
    let last = listings.values().flatten().chain(earlier.keys()).map(|name| name.number).max();
    let entry = new_entry(session, plan, last.unwrap_or(0).saturating_add(1), &options.command)?;
    let save_as = plan.saves_history.then(|| saved_history::new_path(&session.cluster, &folder));
    Ok(Some(History { entry, listings, earlier, save_as }))
}

fn new_entry(
    session: &Session,
    plan: &Plan,
    number: u32,
    command: &str,
) -> Result<RunEntry, Failure> {
    let short = |text: &str| text.chars().take(LONGEST_TEXT).collect::<String>();
    let shown = PlanDocument::new(&session.cluster, plan);
    // Where it matters that git cannot be asked, the plan has said so.
    let repositories = Repository::all_of(&session.cluster.sources).unwrap_or_default();
    let steps = shown.steps.iter().take(MOST_STEPS);
    let steps =
        steps.map(|step| RunStep { id: step.id.clone(), reason: short(&step.reason), done: None });
    let consents = shown.consent_reasons.iter().map(|(consent, reasons)| {
        (consent.name().into(), reasons.iter().map(|why| short(why)).collect())
    });
    Ok(RunEntry {
        format: HISTORY_FORMAT,
        number,
        token: clock::random_token()?.chars().take(8).collect(),
        started: timestamp::rfc3339(clock::now()),
        ended: None,
        author: provenance::author(session),
        command: command.chars().take(5 * LONGEST_TEXT).collect(),
        dirty: repositories.iter().map(|git| git.checkout.dirty).max(),
        commit: repositories.first().map(|git| git.checkout.commit.clone()),
        summary: shown.summary(),
        steps: steps.collect(),
        consents: consents.collect(),
        result: RunResult::Unfinished,
        error: None,
    })
}
