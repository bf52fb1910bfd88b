//! Plans `restart`, `stop` and `start`, which run members as they are configured and change
//! nothing else.

use crate::safety::{MemberHost, PlanContext, nothing_to_lose, precheck_stop};
use crate::state::{HostId, Inputs, Intent, Overrides};
use crate::step::{Action, Builder, Plan, Reason, Refusal};

/// Restarts one member, or every one that is not held.
pub fn restart(inputs: Inputs, member: Option<&str>) -> Result<Plan, Refusal> {
    with_context(inputs, |context, builder| {
        context.require_agreement()?;
        let hosts = match member {
            Some(name) => vec![context.host(name)?],
            None => context.hosts.iter().filter(|host| !host.observed.held).collect(),
        };
        let turns: Vec<_> = hosts.iter().map(|host| &host.id).collect();
        let (stopped, running): (Vec<&MemberHost>, _) =
            hosts.iter().partition(|host| !host.observed.status.is_running());
        for host in &hosts {
            require_member(context, host)?;
            if host.observed.held {
                let (what, obstacle) = ("a restart".into(), format!("{} is held", host.id));
                return Err(Refusal::NotNow { what, obstacle, hint: "run `start` with its name" });
            }
        }
        for host in &stopped {
            builder.on(
                &host.id,
                Action::Start { switch: None, first: None },
                Reason::to_start(host.observed),
            );
        }
        if !stopped.is_empty() {
            let stopped = stopped.iter().map(|host| host.id.clone()).collect();
            builder.alone(None, Action::Await(stopped), Reason::CatchingUp);
        }
        for host in running {
            host.require_an_open_port()?;
            precheck(context, builder, "restart", host, &turns)?;
            builder.on(
                &host.id,
                Action::Restart { switch: None, readdress: None },
                Reason::Requested,
            );
        }
        let unexcused = inputs.seen.hosts.iter().filter(|(id, _)| !inputs.overrides.gives_up(id));
        context.require_all_seen(unexcused.filter(|_| member.is_none()), true)
    })
}

pub fn stop(inputs: Inputs, member: &str) -> Result<Plan, Refusal> {
    with_context(inputs, |context, builder| {
        let host = context.host(member)?;
        if host.observed.record.is_none() || context.cluster_id().is_none() {
            return Err(Refusal::NoCluster);
        }
        // The gate counts the votes of the recorded cluster alone.
        if let Some(report) = host.observed.status.report().filter(|report| report.leader.is_some())
        {
            context.require_recorded_cluster(&host.id, report.cluster_id)?;
        }
        let would_be_released =
            context.seen.maintenance.get(&host.id).is_some_and(|state| state.holds);
        if !host.observed.held || would_be_released || host.observed.status.is_running() {
            precheck(context, builder, "stop", host, &[])?;
            builder.on(&host.id, Action::Hold, Reason::HoldRequested);
        }
        Ok(())
    })
}

pub fn start(inputs: Inputs, member: &str) -> Result<Plan, Refusal> {
    with_context(inputs, |context, builder| {
        let host = context.host(member)?;
        if host.observed.held {
            builder.on(&host.id, Action::Release, Reason::Requested);
            let is_spoiled = host.observed.spoiled().is_some();
            if !is_spoiled {
                PlanContext::require_read_log(&host.id, host.observed)?;
            }
            if is_spoiled || !context.holds_data(host.observed) {
                builder
                    .warn(format!("{} has no data to start on; run `apply` to rejoin it", host.id));
                return Ok(());
            }
        }
        require_member(context, host)?;
        if !host.observed.status.is_running() {
            builder.on(
                &host.id,
                Action::Start { switch: None, first: None },
                Reason::to_start(host.observed),
            );
        }
        if !context.serves(&host.id) {
            builder.on(&host.id, Action::Await(vec![host.id.clone()]), Reason::CatchingUp);
        }
        Ok(())
    })
}

/// These commands need no other host but for its vote, and the quorum check asks for that.
pub(super) fn with_context(
    inputs: Inputs,
    plan: impl FnOnce(&PlanContext, &mut Builder) -> Result<(), Refusal>,
) -> Result<Plan, Refusal> {
    let everyone = Overrides {
        give_up: inputs.seen.hosts.keys().map(|id| id.0.clone()).collect(),
        ..Overrides::default()
    };
    let context = PlanContext {
        overrides: inputs.overrides,
        ..PlanContext::new(Inputs { overrides: &everyone, ..inputs })?
    };
    context.require_settled(|intent| matches!(intent, Intent::RotateCa { .. }))?;
    context.require_a_way_in()?;
    let mut builder = context.builder();
    builder.plan.warnings.clear();
    plan(&context, &mut builder)?;
    Ok(builder.plan)
}

pub(super) fn require_member(context: &PlanContext, host: &MemberHost) -> Result<(), Refusal> {
    if context.record.is_none() {
        return Err(Refusal::NoCluster);
    }
    if let Some(damage) = host.observed.spoiled() {
        return Err(Refusal::Damaged { host: host.id.clone(), kind: damage.kind });
    }
    PlanContext::require_read_log(&host.id, host.observed)?;
    if context.holds_data(host.observed) && host.observed.current.is_some() {
        return Ok(());
    }
    Err(Refusal::Unsupported {
        message: format!("{} has none of the cluster's data to start on", host.id),
        hint: "run `apply`, which rejoins it",
    })
}

/// The members in `returning` have their turn before this one if they do not serve.
pub(super) fn precheck(
    context: &PlanContext,
    builder: &mut Builder,
    verb: &str,
    host: &MemberHost,
    returning: &[&HostId],
) -> Result<(), Refusal> {
    if context.live().is_none() && host.observed.status.is_running() {
        // The hosts that we cannot ask may be the rest of a quorum that needs this member.
        context.require_all_seen(
            context.seen.hosts.iter().filter(|(id, _)| !context.overrides.gives_up(id)),
            true,
        )?;
        nothing_to_lose(&context.statuses)
            .map_err(|risk| Refusal::Quorum { what: format!("{verb} {}", host.id), risk })?;
    }

    let may_vote = context.serves(&host.id) || host.observed.status.is_in_doubt();
    let Some(live) = context.live().filter(|_| may_vote) else { return Ok(()) };
    let serving = |id| {
        context
            .statuses
            .values()
            .filter_map(|status| status.serving())
            .any(|report| report.member_id == id)
    };
    let absent =
        live.voters().filter(|voter| !serving(voter.id)).map(|voter| HostId(voter.label()));
    let absent = absent
        .filter(|id| *id != host.id && !returning.contains(&id))
        .filter_map(|id| context.absence(&id));
    precheck_stop(builder, verb, &host.id, live.voters().count(), &absent.collect::<Vec<_>>())
}
