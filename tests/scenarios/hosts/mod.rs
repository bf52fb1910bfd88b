//! Hosts that are not plain Debian 12: other systems, closed folders, firewalls and Kubernetes.

mod firewalls;
mod kubernetes;
mod restrictions;
mod systems;

use crate::adopt::tells;
use crate::support::*;

/// The findings of `doctor` with this code.
fn findings(world: &World, code: &str) -> Vec<Value> {
    let all = world.run("doctor --format json").json()["findings"].take();
    all.as_array().unwrap().iter().filter(|finding| finding["code"] == code).cloned().collect()
}
