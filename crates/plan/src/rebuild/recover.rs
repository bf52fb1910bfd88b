//! A rebuild from the survivor with the newest log.

use std::collections::BTreeMap;

use super::sequence::{Sequence, can_be_set_up};
use super::{LOG_BYTES, begin, is_supplied, require_room, roster, survey, under_way};
use crate::action::Action;
use crate::ids::HostId;
use crate::observed::{Api, Data};
use crate::quorum::majority;
use crate::record::{Intent, Origin, Rebuild};
use crate::refusal::Refusal;
use crate::step::{Consent, Plan};
use crate::survey::{Inputs, Site, Survey};

/// How far a member's log has come, read from its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogPosition {
    pub committed: u64,
    pub last: u64,
    pub database_bytes: u64,
}

/// `logs` has an entry for each host whose log could be read.
pub fn recover(
    inputs: Inputs,
    logs: &BTreeMap<HostId, LogPosition>,
    from: Option<&str>,
) -> Result<Plan, Refusal> {
    let survey = survey(inputs)?;
    survey.require_settled(|intent| {
        matches!(intent, Intent::Rebuild(Rebuild { origin: Origin::Survivor { .. }, .. }))
    })?;
    survey.record.ok_or(Refusal::NoCluster)?;
    let (founders, left_out): (Vec<&Site>, Vec<_>) =
        survey.sites.iter().partition(|it| can_be_set_up(&survey, it));

    let resumed = under_way(&survey).filter(|it| {
        it.founding.founders == roster(&survey, &founders)
            && founders.iter().all(|site| is_supplied(site, it))
    });
    if let Some(rebuild) = resumed {
        let mut sequence = Sequence::new(&survey, &founders, rebuild.clone())?;
        sequence.prepare()?;
        sequence.commit_and_halt()?;
        return sequence.bring_up();
    }
    require_no_quorum(&survey)?;

    let mut rebuild = begin(&survey, &founders, Origin::Survivor { member: String::new() }, 0);
    let survivors = survey.seen.seen().filter_map(|(id, host)| {
        let data = host.data.as_ref().filter(|data| Some(data.cluster_id) == rebuild.previous)?;
        Some((id, (data, *logs.get(id)?)))
    });
    let survivors: BTreeMap<&HostId, (&Data, LogPosition)> = survivors.collect();
    let (id, (data, log)) = choose(&survey, &survivors, from)?;
    rebuild.origin = Origin::Survivor { member: id.to_string() };
    if founders.is_empty() {
        let (cause, dir) =
            ("the CA's key is not here".into(), survey.cluster.tls.dir.display().to_string());
        return Err(Refusal::CaKeyMissing { cause, dir });
    }
    for site in &founders {
        require_room(site, log.database_bytes.saturating_mul(2).saturating_add(LOG_BYTES * 2))?;
    }

    let mut sequence = Sequence::new(&survey, &founders, rebuild)?;
    let builder = &mut sequence.builder;
    builder.consent(
        Consent::Delete,
        format!("writes that {id} never saw committed are lost; every member's data is set aside"),
    );
    if log.last > log.committed {
        let entries = log.last - log.committed;
        builder.warn(format!("the last {entries} entries in the log of {id} are not known to be committed, and are dropped"));
    }
    if survivors.values().any(|(_, other)| other.committed > log.committed) {
        builder.warn(format!("{id} does not have the newest log"));
    }
    if survivors.len() >= majority(survey.cluster.members.len()) && survey.given_up.is_empty() {
        builder.warn("most members still have their data, so `apply` or `doctor` may bring the quorum back with no loss");
    }
    for site in left_out {
        builder.warn(format!(
            "{} needs a certificate and the CA's key is not here; a later `apply` joins it",
            site.id
        ));
    }
    sequence.prepare()?;
    sequence.commit_and_halt()?;
    let comparison = survivors.iter().map(|(id, (_, log))| format!("{id} at {}", log.committed));
    let reason = format!("committed log entries: {}", comparison.collect::<Vec<_>>().join(", "));
    sequence.builder.alone(Some(id), Action::Salvage(data.storage.clone()), reason);
    sequence.unpack();
    sequence.bring_up()
}

fn require_no_quorum(survey: &Survey) -> Result<(), Refusal> {
    let refuse =
        |obstacle, hint| Err(Refusal::NotNow { what: "a recovery".into(), obstacle, hint });
    if survey.live().is_some() {
        return refuse(
            "the cluster has a quorum".into(),
            "run `apply`, which repairs members with no loss",
        );
    }
    let barred = survey.pulses.values().filter(|pulse| matches!(pulse.api, Api::Barred(_))).count();
    if barred >= majority(survey.record.map_or(0, |record| record.members.len())) {
        return refuse(
            "most members run and do not let us in".into(),
            "run `doctor`; `apply` renews certificates",
        );
    }
    Ok(())
}

/// Committed entries are the same in every log that has them, so more of them is simply better.
fn choose<'a>(
    survey: &Survey,
    survivors: &BTreeMap<&'a HostId, (&'a Data, LogPosition)>,
    from: Option<&str>,
) -> Result<(&'a HostId, (&'a Data, LogPosition)), Refusal> {
    let mut all = survivors.iter().map(|(id, found)| (*id, *found));
    let Some(name) = from else {
        return all
            .rev()
            .max_by_key(|(_, (_, log))| (log.committed, log.last))
            .ok_or(Refusal::AllDataLost);
    };
    all.find(|(id, _)| id.0 == name).ok_or_else(|| {
        survey.site(name).err().unwrap_or(Refusal::Unsupported {
            message: format!("{name} has no log of this cluster that can be read"),
            hint: "leave out --from, and the newest log is chosen",
        })
    })
}
