//! What a plan costs, in one line.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::state::{HostId, count};
use crate::step::{Check, Consent, Effects, LowPoint, MemberChange, Plan};

/// What happens to which members.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Affected(pub BTreeSet<(MemberChange, Option<HostId>)>);

impl Affected {
    pub fn by(plan: &Plan) -> Self {
        let changes = plan
            .steps
            .iter()
            .filter_map(|step| Some((step.action.effects().member?, step.member.clone())));
        Self(changes.collect())
    }

    fn count(&self, wanted: MemberChange) -> usize {
        self.0.iter().filter(|(change, _)| *change == wanted).count()
    }
}

/// The numbers are of members, however often a step is done to each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub starts: usize,
    pub restarts: usize,
    pub stops: usize,
    pub removals: usize,
    pub low_point: Option<LowPoint>,
    pub downtime: bool,
    /// The members that it stops have no quorum, so that takes no consent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub down_already: bool,
    pub cutoff: bool,
    /// Authentication is turned off, which needs `cutoff` too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opens_access: bool,
    /// Nothing else needs that consent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_opens_access: bool,
    pub deletes: bool,
    /// A restore or recovery, which keeps what it replaces.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
    /// A member's data goes out of use and is kept, in any other plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sets_aside: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_backups: bool,
    pub irreversible: bool,
    /// Another plan has to follow.
    pub partial: bool,
    /// What that plan is for is users and roles alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub users_unread: bool,
}

impl Verdict {
    pub fn of(plan: &Plan, affected: &Affected) -> Self {
        let consents = plan.consents();
        let needs = |consent| consents.contains_key(&consent);
        let any = |has: fn(Effects) -> bool| plan.effects().any(has);
        let opens_access = any(|effects| effects.opens_access);
        let replaces = any(|effects| effects.replaces);
        let deletes = consents.get(&Consent::Delete).map_or(0, Vec::len) > plan.ended_backups.len();
        Self {
            starts: affected.count(MemberChange::Starts),
            restarts: affected.count(MemberChange::Restarts),
            stops: affected.count(MemberChange::Stops),
            // One that is removed may have no host to be counted by.
            removals: plan
                .effects()
                .filter(|effects| effects.member == Some(MemberChange::Leaves))
                .count(),
            low_point: plan.low_point,
            downtime: needs(Consent::Downtime) || any(|effects| effects.stops_all),
            down_already: !needs(Consent::Downtime)
                && any(|effects| effects.check == Some(Check::StopAll)),
            cutoff: needs(Consent::Cutoff),
            opens_access,
            only_opens_access: opens_access
                && consents.get(&Consent::Cutoff).is_some_and(|reasons| reasons.len() == 1),
            replaces,
            deletes: (deletes && !replaces) || any(|effects| effects.destructive),
            sets_aside: !replaces && any(|effects| effects.sets_aside),
            ends_backups: !plan.ended_backups.is_empty(),
            irreversible: needs(Consent::Irreversible),
            partial: plan.needs_second_plan(),
            users_unread: plan.users_unread,
        }
    }

    /// Of two plans that ran in turn, and that have `affected` these members between them.
    pub fn followed_by(&self, next: &Self, affected: &Affected) -> Self {
        Self {
            starts: affected.count(MemberChange::Starts),
            restarts: affected.count(MemberChange::Restarts),
            stops: affected.count(MemberChange::Stops),
            removals: self.removals + next.removals,
            users_unread: next.users_unread,
            low_point: self.low_point.into_iter().chain(next.low_point).min(),
            downtime: self.downtime || next.downtime,
            down_already: self.down_already && (next.down_already || !next.downtime),
            cutoff: self.cutoff || next.cutoff,
            opens_access: self.opens_access || next.opens_access,
            only_opens_access: !self.cutoff && next.only_opens_access,
            deletes: self.deletes || next.deletes,
            replaces: self.replaces || next.replaces,
            sets_aside: self.sets_aside || next.sets_aside,
            ends_backups: self.ends_backups || next.ends_backups,
            irreversible: self.irreversible || next.irreversible,
            partial: next.partial,
        }
    }

    pub fn is_grave(&self) -> bool {
        self.downtime
            || self.cutoff
            || self.deletes
            || self.replaces
            || self.irreversible
            || self.ends_backups
    }

    pub fn sentence(&self) -> String {
        let counts = [
            (self.starts, "start"),
            (self.removals, "leave"),
            (self.stops, "stop"),
            (self.restarts, "restart"),
        ];
        let mut members: Vec<String> = Vec::new();
        for (number, verb) in counts.into_iter().filter(|(number, _)| *number > 0) {
            let who = if members.is_empty() { count(number, "member") } else { number.to_string() };
            members.push(format!("{who} {verb}{}", if number == 1 { "s" } else { "" }));
        }
        if self.restarts + self.stops == 0 {
            let none = if members.is_empty() { "no member restarts" } else { "none restarts" };
            members.push(none.into());
        }

        let mut parts = vec![members.join(", ")];
        parts.extend(self.low_point.map(|LowPoint { up, voters }| {
            format!("at worst {up} of {} up", count(voters, "voter"))
        }));
        let downtime = if self.down_already { "the cluster is down already" } else { "DOWNTIME" };
        let risks = [
            (self.downtime, downtime, Some("no downtime")),
            (self.opens_access, "ANYBODY WITH A CERTIFICATE BECOMES ROOT", None),
            (self.cutoff && !self.only_opens_access, "SOME CLIENTS ARE CUT OFF", None),
            (self.ends_backups, "BACKUPS END", None),
            (self.replaces, "DATA IS REPLACED", None),
            (self.deletes, "DATA IS DELETED", (!self.replaces).then_some("no deletion")),
            // Nobody would call a deletion reversible.
            (
                self.irreversible,
                "A POINT OF NO RETURN",
                (!self.deletes).then_some("no point of no return"),
            ),
        ];
        let quorum_only = self.partial && !self.users_unread;
        if quorum_only {
            let first = if self.stops > 0 { "stops the members" } else { "brings back a quorum" };
            parts.push(format!("this only {first}, and the rest is planned then"));
        }
        // What the plan for a cluster with a quorum will do is not known, so this gives no assurance.
        let mut said = risks.into_iter().filter_map(|(present, alarm, assurance)| match present {
            true => Some(alarm),
            false => assurance.filter(|_| !quorum_only),
        });
        parts.push(said.join(", "));
        if self.sets_aside {
            parts.push("old data is set aside".into());
        }
        if self.users_unread {
            parts.push("users and roles are planned afterwards".into());
        }
        parts.retain(|part| !part.is_empty());
        parts.join("; ") + "."
    }
}
