//! Plans `maintain`: a command and a reboot on one host after another, with its member held.

use std::collections::BTreeSet;

use super::maintenance::{precheck, require_member, with_context};
use crate::safety::{MemberHost, PlanContext, precheck_downtime};
use crate::state::{Code, HostId, Inputs, Job, JobProgress, MaintenanceState, Reboot, list, span};
use crate::step::{Action, Builder, Plan, Reason, Refusal, Visit};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Maintain {
    pub job: Job,
    /// With none, every one.
    pub members: Vec<String>,
    /// The other clusters of the run.
    pub companions: BTreeSet<String>,
}

pub fn plan(inputs: Inputs, wish: &Maintain) -> Result<Plan, Refusal> {
    with_context(inputs, |context, builder| {
        let mut visits = Vec::new();
        for host in chosen(context, &wish.members)? {
            let state = state(context, host)?;
            let mark = state.mark_of(&wish.job, host.observed.clock);
            let left = match mark.map(|mark| (mark.progress, mark.at)) {
                None => wish.job.clone(),
                Some((JobProgress::RebootDue, _)) => Job { command: None, reboot: Reboot::Always },
                Some((JobProgress::StartDue, _)) => Job { command: None, reboot: Reboot::Never },
                Some((JobProgress::Finished, at)) => {
                    let age = span(host.observed.clock - at);
                    builder.warn(format!(
                        "{} is skipped: an unfinished run did this job on its host {age} ago",
                        host.id
                    ));
                    continue;
                }
            };
            let also = neighbours(context, builder, host, wish)?;
            let resumes = state.holds || mark.is_some();
            let for_all = wish.members.is_empty() || mark.is_some_and(|mark| mark.for_all);
            visits.push((host, Visit { left, digest: wish.job.digest(), for_all, also }, resumes));
        }
        take_turns(context, builder, visits)
    })
}

/// For a cluster whose members go down with the hosts of another, which runs the job.
pub fn accompany(inputs: Inputs, members: &[String]) -> Result<Plan, Refusal> {
    with_context(inputs, |context, builder| {
        let left = Job { command: None, reboot: Reboot::Never };
        let visit = Visit { left, digest: String::new(), for_all: false, also: Vec::new() };
        let visits = chosen(context, members)?
            .into_iter()
            .map(|host| Ok((host, visit.clone(), state(context, host)?.holds)));
        take_turns(context, builder, visits.collect::<Result<_, Refusal>>()?)
    })
}

fn chosen<'a>(
    context: &'a PlanContext,
    names: &[String],
) -> Result<Vec<&'a MemberHost<'a>>, Refusal> {
    names.iter().try_for_each(|name| context.host(name).map(drop))?;
    let unexcused = context.seen.hosts.iter().filter(|(id, _)| !context.overrides.gives_up(id));
    context.require_all_seen(unexcused.filter(|_| names.is_empty()), true)?;
    let is_chosen = |host: &&MemberHost| match names {
        [] => !context.overrides.gives_up(&host.id),
        _ => names.contains(&host.id.0),
    };
    Ok(context.hosts.iter().filter(is_chosen).collect())
}

fn state<'a>(context: &'a PlanContext, host: &MemberHost) -> Result<&'a MaintenanceState, Refusal> {
    context.seen.maintenance.get(&host.id).ok_or_else(|| Refusal::Unsupported {
        message: format!("cannot tell what other etcd runs on the host of {}", host.id),
        hint: "run this again",
    })
}

/// The clusters of the run that have a member on this host too.
fn neighbours(
    context: &PlanContext,
    builder: &mut Builder,
    host: &MemberHost,
    wish: &Maintain,
) -> Result<Vec<String>, Refusal> {
    let state = state(context, host)?;
    let (with_us, apart): (Vec<_>, Vec<_>) =
        state.neighbours.iter().cloned().partition(|name| wish.companions.contains(name));
    let ours = apart.iter().map(|name| format!("a member of the cluster {name}"));
    let strangers =
        state.strangers.iter().map(|pid| format!("an etcd that is not ours (process {pid})"));
    if let Some(others) = list(ours.chain(strangers)) {
        if !context.overrides.waive.contains(&Code::OtherCluster) {
            return Err(Refusal::SharedHost { host: host.id.clone(), others });
        }
        builder.warn(format!(
            "the host of {} also runs {others}, whose quorum is not checked",
            host.id
        ));
    }
    Ok(with_us)
}

/// With each visit comes whether an earlier run was cut short there.
fn take_turns(
    context: &PlanContext,
    builder: &mut Builder,
    mut visits: Vec<(&MemberHost, Visit, bool)>,
) -> Result<(), Refusal> {
    context.require_agreement()?;
    visits.sort_by_key(|(host, _, resumes)| (context.serves(&host.id), !resumes));
    let turns: Vec<&HostId> = visits.iter().map(|(host, ..)| &host.id).collect();
    let was_cut_short = visits.iter().any(|(.., resumes)| *resumes);
    for (host, visit, resumes) in visits {
        require_member(context, host)?;
        let not_now =
            |obstacle, hint| Refusal::NotNow { what: "maintenance".into(), obstacle, hint };
        if host.observed.held && !state(context, host)?.holds {
            let hint = "run `start` with its name first";
            return Err(not_now(format!("{} is held", host.id), hint));
        }
        match (context.live(), context.cluster.members.len()) {
            (Some(_), _) => {}
            (None, voters @ ..=2) if was_cut_short => precheck_downtime(builder, voters),
            (None, _) => return Err(not_now("the cluster has no quorum".into(), "run `doctor`")),
        }
        host.require_an_open_port()?;
        precheck(context, builder, "stop", host, &turns)?;
        let reason = if resumes { Reason::MaintenanceResumed } else { Reason::Maintenance };
        builder.on(&host.id, Action::Maintain(Box::new(visit)), reason);
        if resumes || !context.serves(&host.id) {
            builder.barrier();
        }
    }
    Ok(())
}
