//! Plans `defrag` and `drill`.

use super::rebuild::{SnapshotFacts, require_room};
use crate::safety::context::Survey;
use crate::safety::health::problems;
use crate::safety::precheck::foresee_stop;
use crate::state::flags::Storage;
use crate::state::ids::HostId;
use crate::state::inputs::Inputs;
use crate::state::observed::{Alarm, Report};
use crate::step::action::Action;
use crate::step::consent::Consent;
use crate::step::plan::Plan;
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

pub fn defrag(inputs: Inputs, compact: bool) -> Result<Plan, Refusal> {
    let survey = Survey::new(inputs)?;
    let live = require_quorum(&survey)?;
    let mut builder = survey.builder();
    if compact {
        builder.consent(
            Consent::Delete,
            "the history of every key is dropped; the current values stay",
        );
        builder.alone(None, Action::Compact, Reason::Compaction);
    }
    let absent: Vec<_> = survey.seen.hosts.keys().filter_map(|id| survey.absence(id)).collect();
    for site in &survey.sites {
        let Some(report) = site.host.pulse.serving() else { continue };
        require_room(site, report.db_size_in_use)?;
        // A member serves nothing while it is at it, which to the quorum is the same as being down.
        foresee_stop(&mut builder, "defragment", &site.id, live.voters().count(), &absent)?;
        builder.on(&site.id, Action::Defragment, Reason::Fragmented);
    }
    match (live.alarms.contains(&Alarm::NoSpace), compact) {
        (true, true) => builder.alone(None, Action::DisarmNoSpace, Reason::RoomAgain),
        (true, false) => builder.warn("the NOSPACE alarm stays; `defrag --compact` clears it"),
        (false, _) => {}
    }
    Ok(builder.plan)
}

pub fn drill(inputs: Inputs) -> Result<Plan, Refusal> {
    let survey = Survey::new(inputs)?;
    require_quorum(&survey)?;
    let members: Vec<HostId> = survey.seen.hosts.keys().cloned().collect();
    let refuse = |obstacle, hint| Err(Refusal::NotNow { what: "a drill".into(), obstacle, hint });
    if let Some(problem) = problems(&members, 0, &survey.pulses).first() {
        return refuse(problem.to_string(), "run `doctor`");
    }
    if members.len() < 3 {
        return refuse(
            "the cluster has fewer than three members".into(),
            "grow it; no smaller one outlives its leader",
        );
    }
    let mut builder = survey.builder();
    builder.consent(
        Consent::Cutoff,
        "the leader is killed: its clients reconnect, and writes wait for an election",
    );
    builder.passes_through(members.len() - 1, members.len());
    builder.alone(None, Action::KillLeader, Reason::Drill);
    builder.alone(None, Action::Verify { members, excused: 0 }, Reason::MustBeHealthy);
    Ok(builder.plan)
}

/// On the host with the most room, since the cluster's own data lies on the same disk.
pub fn rehearse(inputs: Inputs, snapshot: &SnapshotFacts) -> Result<Plan, Refusal> {
    let survey = Survey::new(inputs)?;
    let installed = survey.sites.iter().filter(|site| site.host.current.is_some());
    let free = |site: &&crate::safety::context::Site| {
        site.host.volumes.get(&site.member.data_dir).map(|it| it.free_bytes >> 30)
    };
    let site = installed.max_by_key(free).ok_or(Refusal::NoCluster)?;
    snapshot.require_readable_by(site.host.version().unwrap_or(survey.cluster.etcd.version))?;
    require_room(site, snapshot.room())?;
    let storage = site
        .host
        .data
        .present()
        .map_or_else(|| Storage::of(site.member), |data| data.storage.clone());
    let mut builder = survey.builder();
    builder.on(&site.id, Action::Rehearse { dir: storage.data_dir }, Reason::Rehearsal);
    Ok(builder.plan)
}

fn require_quorum<'a>(survey: &'a Survey) -> Result<&'a Report, Refusal> {
    survey.require_settled(|_| false)?;
    survey.record.ok_or(Refusal::NoCluster)?;
    survey.live().ok_or(Refusal::Unsupported {
        message: "no member was seen to have a quorum".into(),
        hint: "run `doctor`",
    })
}
