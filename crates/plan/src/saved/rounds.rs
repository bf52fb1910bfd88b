//! One report for a run that needed two plans.

use std::collections::BTreeMap;

use super::PlanDocument;

impl PlanDocument {
    /// Adds the plan that ran after this one. Returns the ids that its steps have here, as the two
    /// plans may have used the same.
    pub fn append(&mut self, mut next: Self) -> BTreeMap<String, String> {
        let mut ids = BTreeMap::<String, String>::new();
        for step in &next.steps {
            let is_free = |id: &String| {
                self.steps.iter().all(|earlier| earlier.id != *id)
                    && (*id == step.id || next.steps.iter().all(|other| other.id != *id))
                    && ids.values().all(|given| given != id)
            };
            let numbered = (2..).map(|repeat| format!("{}-{repeat}", step.id));
            let id = [step.id.clone()].into_iter().chain(numbered).find(is_free);
            ids.extend(id.map(|id| (step.id.clone(), id)));
        }
        let is_needed = |id: &String| self.steps.iter().any(|step| step.needs.contains(id));
        let last: Vec<_> =
            self.steps.iter().map(|step| step.id.clone()).filter(|id| !is_needed(id)).collect();
        for step in &mut next.steps {
            for id in step.needs.iter_mut().chain([&mut step.id]) {
                *id = ids.get(id).unwrap_or(id).clone();
            }
            if step.needs.is_empty() {
                step.needs.clone_from(&last);
            }
        }

        self.steps.append(&mut next.steps);
        self.affected.0.append(&mut next.affected.0);
        self.verdict = self.verdict.followed_by(&next.verdict, &self.affected);
        for (consent, reasons) in next.consent_reasons {
            add_new(self.consent_reasons.entry(consent).or_default(), reasons);
        }
        self.consents = self.consent_reasons.keys().copied().collect();
        self.needs_ca_key |= next.needs_ca_key;
        add_new(&mut self.warnings, next.warnings);
        add_new(&mut self.diffs, next.diffs);
        ids
    }
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, mut more: Vec<T>) {
    more.retain(|item| !all.contains(item));
    all.append(&mut more);
}

#[cfg(test)]
mod tests {
    use crate::state::HostId;
    use crate::step::MemberChange;
    use serde_json::{Value, json};

    use super::*;

    fn plan(steps: &[(&str, &[&str])], consent: &str, partial: bool) -> PlanDocument {
        let started = steps.iter().filter_map(|(id, _)| id.strip_suffix("/start"));
        let started = started.map(|member| (MemberChange::Starts, Some(HostId(member.into()))));
        let affected = crate::saved::Affected(started.collect());
        let steps = steps.iter().map(|(id, needs)| {
            let (member, name) = id.split_once('/').unwrap();
            json!({"id": id, "action": name.trim_end_matches("-2"), "member": member, "reason": "",
                "needs": needs, "disruptive": false, "destructive": false, "rolling": false,
                "details": []})
        });
        let plan = json!({
            "cluster": "prod", "steps": Value::from_iter(steps), "needs_ca_key": !partial,
            "verdict": {"starts": 1, "restarts": 0, "stops": 0, "removals": 0, "partial": partial,
                "downtime": consent == "downtime", "deletes": consent == "delete", "cutoff": false,
                "irreversible": false, "low_point": (!partial).then(|| json!({"up": 2, "voters": 3}))},
            "consents": [consent], "consent_reasons": {consent: ["why"]},
            "warnings": ["in both"], "diffs": [{"path": consent, "members": [], "lines": []}],
        });
        PlanDocument { affected, ..serde_json::from_value(plan).unwrap() }
    }

    #[test]
    fn nothing_of_the_second_round_is_lost_and_ids_stay_unique() {
        let mut both = plan(&[("a/record", &[]), ("a/start", &["a/record"])], "downtime", true);
        let second: [(_, &[_]); 3] =
            [("a/record", &[]), ("b/start", &["a/record"]), ("a/record-2", &["b/start"])];
        let ids = both.append(plan(&second, "delete", false));
        assert_eq!(ids["a/record"], "a/record-3");

        let order = both.steps.iter().map(|step| format!("{} < {}", step.id, step.needs.join(" ")));
        assert_eq!(
            order.skip(2).collect::<Vec<_>>(),
            ["a/record-3 < a/start", "b/start < a/record-3", "a/record-2 < b/start"]
        );
        assert_eq!(json!(both.consents), json!(["delete", "downtime"]));
        assert_eq!((both.diffs.len(), both.warnings.len(), both.needs_ca_key), (2, 1, true));
        assert_eq!(
            both.verdict.sentence(),
            "2 members start, none restarts; at worst 2 of 3 voters up; DOWNTIME, DATA IS DELETED."
        );
    }
}
