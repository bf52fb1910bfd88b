//! Renders the playbooks' tasks for one member.

use std::cell::Cell;

use super::claims;
use super::context::{Context, Rendered};
use crate::input::suggest;
use crate::playbook::order::Placed;
use crate::playbook::render::Renderer;
use crate::playbook::{Playbook, builtin, order};
use crate::{Cluster, Error, Member, Resource, SecretRef, Task};

/// Finds now whatever would go wrong when the cluster's tasks are rendered for a plan.
pub(crate) fn check(cluster: &Cluster) -> Result<(), Error> {
    let names: Vec<&str> = cluster.members.iter().map(|member| member.name.as_str()).collect();
    for Playbook { compiled, .. } in &cluster.playbooks {
        let mut listed = compiled.tasks.iter().flat_map(|task| task.members.iter().flatten());
        if let Some(name) = listed.find(|name| !names.contains(&name.text.as_str())) {
            let cause = format!("the inventory has no member `{}`", name.text);
            let hint = suggest(&name.text, &names, "the members are");
            return Err(compiled.document.error(&name.at, cause, hint));
        }
    }
    // Users' playbooks cannot see these values, so any will do.
    let rendered = Rendered::default();
    cluster.members.iter().try_for_each(|member| cluster.tasks(member, &rendered).map(drop))
}

impl Cluster {
    /// Those of the user's tasks, for any member.
    pub fn playbook_secrets(&self) -> Result<Vec<SecretRef>, Error> {
        let mut secrets = Vec::new();
        for member in self.members.iter().filter(|_| !self.playbooks.is_empty()) {
            for task in self.tasks(member, &Rendered::default())? {
                match task.resource {
                    Resource::Secret { source, .. } => secrets.push(source),
                    Resource::Command { env, .. } => secrets.extend(env.into_values()),
                    _ => {}
                }
            }
        }
        Ok(secrets)
    }

    /// What the member's host should have: the built-in tasks and then the user's, each after
    /// those that it needs.
    pub fn tasks(&self, member: &Member, rendered: &Rendered) -> Result<Vec<Task>, Error> {
        let own = self.playbooks.iter().map(|playbook| &*playbook.compiled);
        let context = Context::new(self, member, rendered);
        let total = Cell::new(0);
        let mut tasks: Vec<(Placed, Task)> = Vec::new();
        for placed in order::order(builtin::playbooks()?.iter().chain(own))? {
            let Placed { playbook, task } = placed;
            let renderer = Renderer {
                templates: &playbook.templates,
                context: if playbook.builtin { &context.builtin } else { &context.user },
                total: &total,
            };
            let is_listed = (task.members.as_ref())
                .is_none_or(|names| names.iter().any(|name| name.text == member.name.as_str()));
            if !is_listed || !task.when.as_ref().map_or(Ok(true), |when| renderer.holds(when))? {
                continue;
            }
            // Going by the tasks that were kept drops needs on the others, and repeated needs.
            let is_needed = |id: &&String| task.needs.iter().any(|need| need.text == **id);
            let needs = tasks.iter().map(|(_, earlier)| &earlier.id).filter(is_needed);
            let task = Task {
                id: placed.id().to_owned(),
                playbook: playbook.name.clone(),
                builtin: playbook.builtin,
                needs: needs.cloned().collect(),
                restarts: task.restarts,
                resource: renderer.resource(&task.pattern)?,
            };
            tasks.push((placed, task));
        }
        claims::check(self, member, &tasks)?;
        Ok(tasks.into_iter().map(|(_, task)| task).collect())
    }
}
