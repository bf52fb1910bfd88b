//! Plans `restart`, `stop` and `start`, which run members as they are configured and change
//! nothing else.

use crate::safety::context::{Site, Survey};
use crate::safety::precheck::foresee_stop;
use crate::safety::quorum::nothing_to_lose;
use crate::state::ids::HostId;
use crate::state::inputs::{Inputs, Terms};
use crate::state::record::Intent;
use crate::step::action::Action;
use crate::step::plan::{Builder, Plan};
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

/// Restarts one member, or every one that is not held.
pub fn restart(inputs: Inputs, member: Option<&str>) -> Result<Plan, Refusal> {
    with_survey(inputs, |survey, builder| {
        let sites = match member {
            Some(name) => vec![survey.site(name)?],
            None => survey.sites.iter().filter(|site| !site.host.held).collect(),
        };
        let turns: Vec<_> = sites.iter().map(|site| &site.id).collect();
        let (stopped, running): (Vec<&Site>, _) =
            sites.iter().partition(|it| !it.host.pulse.is_running());
        for site in &sites {
            require_member(survey, site)?;
            if site.host.held {
                let (what, obstacle) = ("a restart".into(), format!("{} is held", site.id));
                return Err(Refusal::NotNow { what, obstacle, hint: "run `start` with its name" });
            }
        }
        for site in &stopped {
            builder.on(&site.id, Action::Start { switch: None, first: None }, Reason::NotRunning);
        }
        if !stopped.is_empty() {
            let stopped = stopped.iter().map(|site| site.id.clone()).collect();
            builder.alone(None, Action::Await(stopped), Reason::CatchingUp);
        }
        for site in running {
            site.require_an_open_port()?;
            foresee(survey, builder, "restart", site, &turns)?;
            builder.on(
                &site.id,
                Action::Restart { switch: None, readdress: None },
                Reason::Requested,
            );
        }
        let unexcused = inputs.seen.hosts.iter().filter(|(id, _)| !inputs.terms.gives_up(id));
        survey.require_sight(unexcused.filter(|_| member.is_none()), true)
    })
}

pub fn stop(inputs: Inputs, member: &str) -> Result<Plan, Refusal> {
    with_survey(inputs, |survey, builder| {
        let site = survey.site(member)?;
        if site.host.record.is_none() || survey.cluster_id().is_none() {
            return Err(Refusal::NoCluster);
        }
        // The gate counts the votes of the recorded cluster alone.
        if let Some(report) = site.host.pulse.report().filter(|report| report.leader.is_some()) {
            survey.require_recorded_cluster(&site.id, report.cluster_id)?;
        }
        if !site.host.held || site.host.pulse.is_running() {
            foresee(survey, builder, "stop", site, &[])?;
            builder.on(&site.id, Action::Hold, Reason::HoldRequested);
        }
        Ok(())
    })
}

pub fn start(inputs: Inputs, member: &str) -> Result<Plan, Refusal> {
    with_survey(inputs, |survey, builder| {
        let site = survey.site(member)?;
        if site.host.held {
            builder.on(&site.id, Action::Release, Reason::Requested);
            Survey::require_read_log(&site.id, site.host)?;
            if !survey.holds_data(site.host) {
                builder.warn(format!("{} has no data; run `apply` to rejoin it", site.id));
                return Ok(());
            }
        }
        require_member(survey, site)?;
        if !site.host.pulse.is_running() {
            builder.on(&site.id, Action::Start { switch: None, first: None }, Reason::NotRunning);
        }
        if !survey.serves(&site.id) {
            builder.on(&site.id, Action::Await(vec![site.id.clone()]), Reason::CatchingUp);
        }
        Ok(())
    })
}

/// These commands need no other host but for its vote, and the quorum check asks for that.
fn with_survey(
    inputs: Inputs,
    plan: impl FnOnce(&Survey, &mut Builder) -> Result<(), Refusal>,
) -> Result<Plan, Refusal> {
    let everyone = Terms {
        give_up: inputs.seen.hosts.keys().map(|id| id.0.clone()).collect(),
        ..Terms::default()
    };
    let survey =
        Survey { terms: inputs.terms, ..Survey::new(Inputs { terms: &everyone, ..inputs })? };
    survey.require_settled(|intent| matches!(intent, Intent::RotateCa { .. }))?;
    let mut builder = survey.builder();
    builder.plan.warnings.clear();
    plan(&survey, &mut builder)?;
    Ok(builder.plan)
}

fn require_member(survey: &Survey, site: &Site) -> Result<(), Refusal> {
    if survey.record.is_none() {
        return Err(Refusal::NoCluster);
    }
    Survey::require_read_log(&site.id, site.host)?;
    if survey.holds_data(site.host) && site.host.current.is_some() {
        return Ok(());
    }
    Err(Refusal::Unsupported {
        message: format!("{} has none of the cluster's data to start on", site.id),
        hint: "run `apply`, which rejoins it",
    })
}

/// The members in `returning` have their turn before this one if they do not serve.
fn foresee(
    survey: &Survey,
    builder: &mut Builder,
    verb: &str,
    site: &Site,
    returning: &[&HostId],
) -> Result<(), Refusal> {
    if survey.live().is_none() && site.host.pulse.is_running() {
        // The hosts that we cannot ask may be the rest of a quorum that needs this member.
        survey.require_sight(
            survey.seen.hosts.iter().filter(|(id, _)| !survey.terms.gives_up(id)),
            true,
        )?;
        nothing_to_lose(&survey.pulses)
            .map_err(|risk| Refusal::Quorum { what: format!("{verb} {}", site.id), risk })?;
    }

    let may_vote = survey.serves(&site.id) || site.host.pulse.is_in_doubt();
    let Some(live) = survey.live().filter(|_| may_vote) else { return Ok(()) };
    let serving =
        |id| survey.pulses.values().filter_map(|it| it.serving()).any(|it| it.member_id == id);
    let absent =
        live.voters().filter(|voter| !serving(voter.id)).map(|voter| HostId(voter.label()));
    let absent = absent
        .filter(|id| *id != site.id && !returning.contains(&id))
        .filter_map(|id| survey.absence(&id));
    foresee_stop(builder, verb, &site.id, live.voters().count(), &absent.collect::<Vec<_>>())
}
