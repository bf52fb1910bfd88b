//! Plans `certs revoke`: an `apply` from a controller that knows of one more revocation.

use super::apply_alone;
use crate::resources::revocation::own_list;
use crate::resources::trust::CertRequest;
use crate::safety::PlanContext;
use crate::state::{
    ADMIN, Holder, HostObservation, Inputs, Issued, Leaf, Ledger, Overrides, Record, Standing,
};
use crate::step::{Builder, Effects, MemberChange, Plan, Refusal};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revocation {
    pub which: Revoked,
    /// The members restart, which ends the connections that the holder has open.
    pub disconnect: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Revoked {
    /// Every certificate of a client or member.
    Name(String),
    File(Leaf),
}

pub fn revoke(inputs: Inputs, revocation: &Revocation) -> Result<Plan, Refusal> {
    let record = inputs.seen.record().ok_or(Refusal::NoCluster)?;
    if let Some(own) = own_list(inputs.cluster) {
        return Err(Refusal::Unsupported {
            message: format!("the setting `{own}` has the members read a list of your own"),
            hint: "add the certificate to that list, or remove the setting and apply",
        });
    }
    let mut chosen = choose(inputs, record, &revocation.which)?;
    require_a_way_back(inputs, &chosen)?;
    let standing = if revocation.disconnect { Standing::Disconnected } else { Standing::Revoked };
    chosen
        .certificates
        .values_mut()
        .for_each(|issued| issued.standing = issued.standing.max(standing));
    let mut seen = inputs.seen.clone();
    seen.controller.revoked.merge(&chosen);

    let overrides =
        &Overrides { keep_peer_port_open: !revocation.disconnect, ..inputs.overrides.clone() };
    let inputs = Inputs { seen: &seen, overrides, ..inputs };
    let leaves = |effects: &Effects| effects.member == Some(MemberChange::Leaves);
    let plan = apply_alone(inputs, CertRequest::RepairOnly, "a revocation", leaves).map_err(
        |refusal| match refusal {
            Refusal::Quorum { risk, .. } if revocation.disconnect => Refusal::NotNow {
                what: "ending the holder's connections".into(),
                obstacle: risk.to_string(),
                hint: "pass --no-restart to refuse its new connections now, and run this again \
                       when all members are back",
            },
            refusal => refusal,
        },
    )?;

    let restarts = plan.effects().any(|effects| effects.rolling);
    let mut builder = Builder::continuing(plan);
    if !revocation.disconnect {
        builder.warn(match restarts {
            true => {
                "the members restart despite --no-restart, as they do not read a revocation list yet"
            }
            false => {
                "connections that are already open with the certificate stay open; to end them, leave out --no-restart"
            }
        });
    }
    for (id, _) in seen.hosts.iter().filter(|(_, observed)| observed.host().is_none()) {
        builder.warn(format!("{id} accepts the certificate until an `apply` reaches it"));
    }
    if let Revoked::Name(name) = &revocation.which {
        let all = || chosen.certificates.values();
        let is_missed = record.clients.get(name).is_some_and(|old| {
            old.not_after > inputs.run_inputs.now
                && all().all(|issued| issued.not_after != old.not_after)
        });
        // One that was found as a file is older than the ledger, and others may be too.
        if is_missed || all().any(|issued| issued.number == 0 && issued.holder.client().is_some()) {
            builder.warn(format!(
                "the hosts may not know every certificate of {name}; an earlier one stays valid until you \
                 revoke it by its file, or rotate the CA"
            ));
        }
    }
    let admin = seen.controller.admin.as_ref().filter(|leaf| chosen.is_revoked(leaf));
    if admin.is_some() && seen.controller.key_missing.is_some() {
        builder.warn(format!(
            "{ADMIN}.pem on this machine stops working, and no new one can be issued here"
        ));
    }
    builder.plan.revokes = chosen;
    Ok(builder.plan)
}

/// A member that stays gets new certificates before its old ones are refused.
fn require_a_way_back(inputs: Inputs, chosen: &Ledger) -> Result<(), Refusal> {
    let context = PlanContext::new(inputs)?;
    let held =
        context.hosts.iter().filter(|host| host.observed.held).map(|host| (&host.id, host.listed));
    let mut away = context.given_up.iter().map(|(id, listed)| (id, *listed)).chain(held);
    let is_chosen =
        |slot: &str| chosen.certificates.values().any(|issued| issued.holder.slot() == Some(slot));
    match away.find(|(_, listed)| listed.is_some_and(|listed| is_chosen(&listed.slot))) {
        None => Ok(()),
        Some((id, _)) => Err(Refusal::NotNow {
            what: format!("revoking a certificate of {id}"),
            obstacle: format!(
                "it {}, and so can get no new one",
                if context.seen.host(id).is_some_and(|host| host.held) {
                    "is held by `stop`"
                } else {
                    "is given up"
                }
            ),
            hint: "bring it back first; or drop it from the inventory and apply, which revokes \
                   its certificates",
        }),
    }
}

fn choose(inputs: Inputs, record: &Record, which: &Revoked) -> Result<Ledger, Refusal> {
    let mut ledger = inputs.seen.ledger(inputs.run_inputs.now);
    ledger.merge(&inputs.seen.controller.clients);
    let name = match which {
        Revoked::Name(name) => name,
        Revoked::File(leaf) => {
            let unknown =
                Issued::new(leaf, Holder::Other { common_name: leaf.common_name.clone() });
            let issued = ledger.certificates.remove(&leaf.serial).unwrap_or(unknown);
            return Ok(Ledger::from_iter([(leaf.serial.clone(), issued)]));
        }
    };
    ledger.certificates.retain(|_, issued| match &issued.holder {
        Holder::Member { slot, name: then, .. } => {
            record.listed(slot).map_or(then, |listed| &listed.name).as_str() == name
        }
        Holder::Client(client) => client.name == *name,
        Holder::Other { .. } | Holder::Lost => false,
    });
    // Answers that wait on a host are what its member goes on with.
    let waiting = inputs
        .seen
        .hosts
        .values()
        .filter_map(HostObservation::host)
        .flat_map(|host| host.requests.values());
    for answer in waiting.flat_map(|waiting| &waiting.answer) {
        ledger.certificates.remove(&answer.serial);
    }
    match ledger.certificates.is_empty() {
        true => Err(Refusal::UnknownCertificate(name.clone())),
        false => Ok(ledger),
    }
}
