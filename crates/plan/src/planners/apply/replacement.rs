//! What it takes to replace a member's data with the cluster's.

use super::Planner;
use super::membership::Role;
use crate::safety::{MemberHost, PlanContext, history};
use crate::state::{Alarm, Dissent, HostObservation, timestamp};
use crate::step::{Action, Consent, Reason, Refusal};

/// A disk that spoils data this often in a day will spoil the next copy too.
const MOST_REPLACEMENTS: usize = 3;
const DAY: i64 = 86_400;

/// Why a member that the cluster lists cannot keep its data.
pub(super) fn flaw(context: &PlanContext, host: &MemberHost) -> Option<Reason> {
    let outvoted = context.seen.agreement.is_outvoted(&host.id).then_some(Reason::Outvoted);
    host.observed.spoiled().map(|damage| Reason::Damaged(damage.kind)).or(outvoted)
}

pub(super) fn require_a_sound_majority(context: &PlanContext) -> Result<(), Refusal> {
    let agreement = &context.seen.agreement;
    if agreement.dissent() == Dissent::NoMajority {
        return context.require_agreement();
    }
    let needs_one = has_corrupt_alarm(context) || !history::at_risk(context.seen).is_empty();
    match agreement.failure.as_ref().filter(|_| needs_one) {
        Some(cause) => Err(Refusal::NotNow {
            what: "replacing a member's data".into(),
            obstacle: format!("the others' keys cannot be compared ({cause})"),
            hint: "run this again; if that does not help, run `doctor`",
        }),
        None => Ok(()),
    }
}

fn has_corrupt_alarm(context: &PlanContext) -> bool {
    context.live().is_some_and(|live| live.alarms.contains(&Alarm::Corrupt))
}

impl Planner<'_> {
    pub(super) fn ask_before_dropping_data(&mut self) {
        let seen = self.context.seen;
        let goes =
            |id| {
                let is_cleaned = seen.former.get(id).is_some_and(|former| {
                    matches!(former.observed, Some(HostObservation::Seen(_)))
                });
                let is_replaced =
                    self.membership.roles.iter().any(|(host, role)| {
                        host.id == *id && matches!(role, Role::Outsider { .. })
                    });
                is_cleaned || is_replaced
            };
        let mut surpluses = history::surpluses(seen);
        surpluses.retain(|(id, _)| goes(*id));
        for (id, surplus) in &surpluses {
            self.builder.consent(Consent::Delete, surplus.describe(id));
        }
        self.builder.plan.dilemma = history::dilemma(seen, &surpluses);

        for host in self.context.hosts.iter().filter(|host| goes(&host.id)) {
            if flaw(self.context, host).is_some() && recent_replacements(host) >= MOST_REPLACEMENTS
            {
                let why = format!(
                    "the data of {} was set aside {MOST_REPLACEMENTS} times within a day, so check its disk first",
                    host.id
                );
                self.builder.consent(Consent::Delete, why);
            }
        }
    }

    /// The alarm stops every write. By now those that differ have left, and the rest were compared.
    pub(super) fn disarm_corruption(&mut self) {
        let all_compared = self.context.seen.agreement.contents.len()
            + self
                .membership
                .evictions
                .iter()
                .filter(|eviction| eviction.host.as_ref().is_none_or(|id| !self.context.serves(id)))
                .count()
            >= self.membership.voters;
        if has_corrupt_alarm(self.context) && all_compared {
            self.builder.alone(None, Action::Disarm(vec![Alarm::Corrupt]), Reason::KeysAgree);
        }
    }
}

fn recent_replacements(host: &MemberHost) -> usize {
    let since = timestamp::compact(host.observed.clock - DAY);
    let entries = host
        .observed
        .volumes
        .get(&host.member.data_dir)
        .into_iter()
        .flat_map(|volume| &volume.entries);
    let times = entries.filter_map(|name| name.strip_prefix("member.aside-"));
    times.filter(|time| time.starts_with(|c: char| c.is_ascii_digit()) && **time > *since).count()
}
