//! The quorum gate by itself, for every way in which three members can stand.

use std::collections::BTreeSet;

use State::*;
use provision_plan::safety::{Gate, next_to_roll};
use provision_plan::state::{Api, HostId, MemberStatus, Process, Statuses, live};
use provision_plan::step::{Disruption, Plan, QuorumRisk};

use crate::simulation::Simulation;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Serves,
    Leaderless,
    NotReady,
    NoResponse,
    Blocked,
    AccessDenied,
    /// It serves, and systemd is about to stop it.
    Stopping,
    Stopped,
    Unreachable,
}

const STATES: [State; 9] = [
    Serves,
    Leaderless,
    NotReady,
    NoResponse,
    Blocked,
    AccessDenied,
    Stopping,
    Stopped,
    Unreachable,
];

fn healthy(members: usize) -> Statuses {
    let sim = Simulation::built(members);
    sim.world.observe(&sim.cluster).statuses()
}

fn with_states(healthy: &Statuses, states: &[State]) -> Statuses {
    let statuses =
        healthy.clone().into_iter().zip(states).filter_map(|((id, mut status), state)| {
            match (state, &mut status) {
                (Leaderless, MemberStatus { api: Api::Answered(report), .. }) => {
                    (report.leader, report.serving) = (None, false)
                }
                (Stopping, MemberStatus { process: Process::Running { job_pending, .. }, .. }) => {
                    *job_pending = true
                }
                (NotReady, _) => status.api = Api::NotReady(String::new()),
                (NoResponse, _) => status.api = Api::NoResponse(String::new()),
                (Blocked, _) => status.api = Api::Blocked(String::new()),
                (AccessDenied, _) => status.api = Api::AccessDenied(String::new()),
                (Stopped, _) => status = MemberStatus::STOPPED,
                (Unreachable, _) => return None,
                _ => {}
            }
            Some((id, status))
        });
    statuses.collect()
}

fn all_trios() -> impl Iterator<Item = [State; 3]> {
    STATES.into_iter().flat_map(|one| {
        STATES.into_iter().flat_map(move |two| STATES.map(|three| [one, two, three]))
    })
}

fn m1() -> HostId {
    HostId("m1".into())
}

fn ask(now: &Statuses, want: Disruption) -> Result<(), QuorumRisk> {
    Gate::new(false, BTreeSet::new()).check(now, want).map(drop)
}

fn may_serve(state: &State) -> bool {
    matches!(state, Serves | NoResponse | Blocked | AccessDenied | Stopping)
}

#[test]
fn a_member_stops_only_if_both_others_serve_or_none_can() {
    let healthy = healthy(3);
    for states @ [own, others @ ..] in all_trios() {
        let expected = own == Stopped || others == [Serves; 2] || !states.iter().any(may_serve);
        let verdict = ask(&with_states(&healthy, &states), Disruption::Stop(m1()));
        assert_eq!(verdict.is_ok(), expected, "{states:?}: {verdict:?}");
    }
}

#[test]
fn what_assumes_an_outage_is_refused_if_any_member_may_serve() {
    let healthy = healthy(3);
    for states in all_trios() {
        let now = with_states(&healthy, &states);
        assert_eq!(
            ask(&now, Disruption::StopAll).is_ok(),
            !states.iter().any(may_serve),
            "{states:?}"
        );
        if may_serve(&states[0]) {
            assert_eq!(ask(&now, Disruption::StopIdle(m1())), Err(QuorumRisk::CameUp(m1())));
        }
    }
}

#[test]
fn a_voter_is_removed_only_if_both_others_serve() {
    let healthy = healthy(3);
    let id = healthy[&m1()].report().unwrap().member_id;
    for states @ [_, others @ ..] in all_trios() {
        let verdict = ask(&with_states(&healthy, &states), Disruption::Remove(id));
        assert_eq!(verdict.is_ok(), others == [Serves; 2], "{states:?}: {verdict:?}");
    }
}

#[test]
fn downtime_and_a_second_absence_each_take_their_own_consent() {
    let stop = || Disruption::Stop(m1());
    assert_eq!(ask(&healthy(2), stop()), Err(QuorumRisk::Downtime { voters: 2 }));
    assert!(Gate::new(true, BTreeSet::new()).check(&healthy(2), stop()).is_ok());
    let short = with_states(&healthy(3), &[Serves, Serves, Stopped]);
    assert!(Gate::new(true, BTreeSet::new()).check(&short, stop()).is_err());

    let five = with_states(&healthy(5), &[Serves, Serves, Serves, Serves, Unreachable]);
    assert!(matches!(ask(&five, stop()), Err(QuorumRisk::SecondVoter { .. })));
    let absent = live(five.values()).unwrap().voters().filter(|voter| voter.name == "m5");
    let excused = absent.filter_map(|voter| voter.peer_url.clone()).collect();
    assert!(Gate::new(false, excused).check(&five, stop()).is_ok());
}

#[test]
fn a_roll_that_has_had_a_quorum_does_not_go_on_without_one() {
    let stop = || Disruption::Stop(m1());
    let leaderless = with_states(&healthy(3), &[Leaderless; 3]);
    let mut plan = Plan::default();
    let mut gate = Gate::of(&plan);
    assert!(gate.check(&leaderless, stop()).is_ok());
    assert!(gate.check(&healthy(3), stop()).is_ok());
    assert_eq!(gate.check(&leaderless, stop()).err(), Some(QuorumRisk::QuorumIsGone));

    plan.assumes_quorum = true;
    assert_eq!(Gate::of(&plan).check(&leaderless, stop()).err(), Some(QuorumRisk::QuorumIsGone));
}

#[test]
fn a_rollback_needs_a_permit_if_its_member_may_serve() {
    let healthy = healthy(3);
    for state in STATES.into_iter().filter(|state| *state != Unreachable) {
        let member = &with_states(&healthy, &[state])[&m1()];
        let guards = |downtime| Gate::new(downtime, BTreeSet::new()).guards_rollback(member);
        assert_eq!((guards(false), guards(true)), (may_serve(&state), false), "{state:?}");
    }
}

#[test]
fn a_roll_takes_the_sick_first_and_the_leader_last() {
    let mut now = healthy(3);
    let leads = |id: &&HostId| now[*id].report().unwrap().is_leader();
    let ids: Vec<_> = now.keys().cloned().collect();
    let (leader, followers): (Vec<_>, Vec<_>) = ids.iter().partition(leads);
    let waiting = [leader[0], followers[0], followers[1]];
    assert_eq!(next_to_roll(&waiting, &now), Some(followers[0]));
    now.insert(followers[1].clone(), MemberStatus::STOPPED);
    assert_eq!(next_to_roll(&waiting, &now), Some(followers[1]));
}
