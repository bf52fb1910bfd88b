//! Revokes what has left with a host, and keeps the hosts' copies of the ledger whole.

use std::collections::BTreeSet;

use provision_inventory::Cluster;

use crate::safety::{MemberHost, PlanContext};
use crate::state::{Holder, Ledger, REVOCATION_LISTS, Standing, layout, list};
use crate::step::{Action, Builder, Consent, LedgerCopy, Reason};

/// The ledger without what those of `hosts` had that were reinstalled. Such a host is listed and
/// has no configuration, and its old disk may be anywhere.
pub(crate) fn without_old_keys<'h>(
    context: &PlanContext,
    ledger: &Ledger,
    hosts: impl IntoIterator<Item = &'h MemberHost<'h>>,
) -> Ledger {
    let bare = hosts.into_iter().filter(|host| host.observed.current.is_none());
    let slots = bare.filter_map(|host| Some(host.listed?.slot.as_str()));
    revoking(context, ledger.clone(), &slots.collect())
}

/// The ledger once the old members of all reinstalled hosts are out of the cluster.
pub(crate) fn without_old_disks(context: &PlanContext, ledger: &Ledger) -> Ledger {
    let dropped = context.seen.former.values().filter(|former| former.observed.is_none());
    let slots = dropped.map(|former| former.listed.slot.as_str()).collect();
    revoking(context, without_old_keys(context, ledger, &context.hosts), &slots)
}

/// The same once the members that the inventory has dropped are out too.
pub(crate) fn without_leavers(context: &PlanContext, ledger: &Ledger) -> Ledger {
    let slots = context.seen.former.values().map(|former| former.listed.slot.as_str()).collect();
    revoking(context, without_old_disks(context, ledger), &slots)
}

/// What a member of the inventory has in use is spared, whichever slot it was issued for.
fn revoking(context: &PlanContext, mut ledger: Ledger, slots: &BTreeSet<&str>) -> Ledger {
    let installed = context.hosts.iter().flat_map(|host| &host.observed.certificates);
    let answers = context.hosts.iter().flat_map(|host| host.observed.requests.values());
    let in_use = installed.flat_map(|all| all.usable()).map(|(_, leaf)| leaf);
    let in_use = in_use.chain(answers.flat_map(|waiting| &waiting.answer));
    let in_use: BTreeSet<_> = in_use.map(|leaf| &leaf.serial).collect();
    for (serial, issued) in &mut ledger.certificates {
        if issued.holder.slot().is_some_and(|slot| slots.contains(slot)) && !in_use.contains(serial)
        {
            issued.standing = issued.standing.max(Standing::Revoked);
        }
    }
    ledger
}

/// Asks before the members hear of a revocation that only this machine knows.
pub(crate) fn ask_before_revoking(builder: &mut Builder, context: &PlanContext) {
    if context.seen.seen().all(|(_, host)| !context.holds_data(host)) {
        return;
    }
    for (serial, issued) in &context.seen.controller.revoked.certificates {
        let entries =
            context.seen.seen().filter_map(|(_, host)| host.ledger.certificates.get(serial));
        let listed = context
            .seen
            .seen()
            .any(|(_, host)| host.revoked.iter().any(|list| list.contains(serial)));
        let known =
            entries.map(|known| known.standing).chain(listed.then_some(Standing::Revoked)).max();
        if known < Some(issued.standing) {
            builder.consent(Consent::Cutoff, format!("{} stops working", issued.describe(serial)));
        }
    }
}

/// The setting by which some member reads a list of the user's.
pub(crate) fn own_list(cluster: &Cluster) -> Option<&'static str> {
    let is_set =
        |name: &&str| cluster.members.iter().any(|member| member.settings.contains_key(*name));
    REVOCATION_LISTS.into_iter().find(is_set)
}

/// A list of the user's takes the place of ours, and with that of all that is revoked.
pub(crate) fn warn_of_own_lists(builder: &mut Builder, context: &PlanContext, ledger: &Ledger) {
    let (ours, revoked) =
        (layout::revocation_list(context.cluster), ledger.serials(Standing::Revoked));
    for setting in REVOCATION_LISTS {
        let leaves_ours = context.hosts.iter().any(|host| {
            let now = host.observed.current.as_ref().and_then(|current| current.flags.get(setting));
            now == Some(ours.as_str()) && host.member.settings.contains_key(setting)
        });
        if let Some(serials) = list(&revoked).filter(|_| leaves_ours) {
            builder.warn(format!("with your own `{setting}`, revoked certificates work again unless it lists them: {serials}"));
        }
    }
}

/// Says which of the members that leave take certificates along that cannot be revoked.
pub(crate) fn warn_of_unknown_leavers(
    builder: &mut Builder,
    context: &PlanContext,
    ledger: &Ledger,
) {
    for (id, former) in context.seen.former.iter().filter(|(_, former)| former.observed.is_some()) {
        let is_its = |holder: &Holder| holder.slot() == Some(&former.listed.slot);
        let host = former.observed.as_ref().and_then(|observed| observed.host());
        let has_none = host.is_some_and(|host| host.certificates.is_none());
        if !has_none && !ledger.certificates.values().any(|issued| is_its(&issued.holder)) {
            builder.warn(format!(
                "no certificate is known to belong to {id}, so none is revoked; to revoke one, run `certs revoke FILE`"
            ));
        }
    }
}

/// Gives `ledger` to every host that the steps so far leave with less, with all that they issue.
pub(crate) fn distribute(builder: &mut Builder, context: &PlanContext, ledger: &Ledger) {
    let revoked = ledger.serials(Standing::Revoked);
    builder.barrier();
    for host in &context.hosts {
        let (id, observed) = (&host.id, host.observed);
        let (mut has, mut listed) = (&observed.ledger, observed.revoked.clone());
        let (mut has_record, mut lacks_news) = (observed.record.is_some(), false);
        for step in &builder.plan.steps {
            let is_own = step.member.as_ref() == Some(id);
            match &step.action {
                Action::Record(_) => has_record |= is_own,
                Action::Ledger(copy) if is_own => {
                    (has, lacks_news) = (&copy.ledger, false);
                    listed = Some(has.serials(Standing::Revoked));
                }
                action => lacks_news |= action.effects().issues,
            }
        }
        let mut entries = ledger.certificates.iter();
        let is_whole = entries.all(|(serial, issued)| has.certificates.get(serial) == Some(issued));
        if !has_record || (is_whole && !lacks_news && listed.as_ref() == Some(&revoked)) {
            continue;
        }
        let mut revokes = ledger.at_least(Standing::Revoked);
        revokes.certificates.retain(|serial, _| {
            observed.current.is_some() && listed.iter().all(|listed| !listed.contains(serial))
        });
        let reason = match revokes.certificates.len() {
            _ if listed.is_none() && observed.reads_revocations(context.cluster) => {
                revokes = Ledger::default();
                Reason::RevocationsLost
            }
            0 => Reason::CertificatesNoted,
            count => Reason::Revoked(count),
        };
        let copy = LedgerCopy { ledger: ledger.clone(), revokes };
        builder.on(id, Action::Ledger(Box::new(copy)), reason);
    }
    builder.barrier();
}
