//! Puts the tasks of all playbooks in one order that respects `needs`.

use std::collections::BTreeMap;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Control, DfsEvent, depth_first_search};

use super::compile::{Compiled, Declared};
use crate::Error;
use crate::input::suggest;

/// Bounds the depth of the search, which is recursive.
const MAX_TASKS: usize = 1000;

/// A task with the playbook that declares it.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub playbook: &'a Compiled,
    pub task: &'a Declared,
}

impl<'a> Placed<'a> {
    pub fn id(&self) -> &'a str {
        &self.task.id.text
    }

    pub fn error(&self, cause: impl AsRef<str>, hint: impl AsRef<str>) -> Error {
        self.playbook.document.error(&self.task.id.at, cause, hint)
    }

    /// How a message about another task refers to this one.
    pub fn mention(&self) -> String {
        let document = &self.playbook.document;
        if self.playbook.builtin {
            return format!("the built-in task `{}`", self.id());
        }
        format!(
            "the task `{}` at {}:{}",
            self.id(),
            document.name,
            document.line_of(&self.task.id.at)
        )
    }
}

/// Tasks stay in the order in which they were written, except that what a task needs is moved up
/// to just before it.
pub(crate) fn order<'a>(
    playbooks: impl Iterator<Item = &'a Compiled>,
) -> Result<Vec<Placed<'a>>, Error> {
    let graph = graph(playbooks)?;
    let mut ordered = Vec::with_capacity(graph.node_count());
    let mut trail: Vec<NodeIndex> = Vec::new();
    let outcome = depth_first_search(&graph, graph.node_indices(), |event| {
        match event {
            DfsEvent::Discover(node, _) => trail.push(node),
            DfsEvent::Finish(node, _) => {
                trail.pop();
                ordered.push(graph[node]);
            }
            DfsEvent::BackEdge(_, start) => return Control::Break(start),
            DfsEvent::TreeEdge(..) | DfsEvent::CrossForwardEdge(..) => {}
        }
        Control::Continue
    });
    let Some(start) = outcome.break_value() else { return Ok(ordered) };
    let cycle = trail.into_iter().skip_while(|node| *node != start).chain([start]);
    let ids: Vec<&str> = cycle.map(|node| graph[node].id()).collect();
    let cause = format!("tasks wait for each other in a cycle: {}", ids.join(" needs "));
    Err(graph[start].error(cause, "remove one of these `needs`"))
}

/// Edges lead from a task to what it needs.
fn graph<'a>(
    playbooks: impl Iterator<Item = &'a Compiled>,
) -> Result<DiGraph<Placed<'a>, ()>, Error> {
    let mut graph = DiGraph::<Placed, ()>::new();
    let mut nodes = BTreeMap::new();
    for playbook in playbooks {
        for placed in playbook.tasks.iter().map(|task| Placed { playbook, task }) {
            if let Some(earlier) = nodes.insert(placed.id(), graph.add_node(placed)) {
                let cause = format!("this id is taken by {}", graph[earlier].mention());
                return Err(placed.error(cause, "give each task an id of its own"));
            }
            if nodes.len() > MAX_TASKS {
                let cause = format!("the playbooks have more than {MAX_TASKS} tasks");
                return Err(placed.error(cause, "combine some of them"));
            }
        }
    }
    for node in graph.node_indices() {
        let Placed { playbook, task } = graph[node];
        // The search follows a node's newest edge first.
        for need in task.needs.iter().rev() {
            let Some(needed) = nodes.get(need.text.as_str()) else {
                let ids: Vec<&str> = nodes.keys().copied().collect();
                let cause = format!("no task has the id `{}`", need.text);
                let hint = suggest(&need.text, &ids, "the ids are");
                return Err(playbook.document.error(&need.at, cause, hint));
            };
            graph.add_edge(node, *needed, ());
        }
    }
    Ok(graph)
}
