//! What would be seen on hosts that nobody has looked at.

use std::collections::BTreeMap;

use provision_inventory::{Cluster, Member, Name};
use provision_plan::planners::apply;
use provision_plan::resources::trust::CertRequest;
use provision_plan::state::{Authority, Controller, Inputs, Observation, Overrides, RunInputs};
use provision_plan::step::Refusal;

use crate::{Installation, World};

/// What would be observed for `cluster` if the hosts had converged to `base`, or were empty.
///
/// `files` holds the CAs that `base` and `cluster` name under `tls.ca` and `tls.trust`. The
/// controller is taken to hold the key of whichever CA signs.
pub fn assume(
    base: Option<&Cluster>,
    cluster: &Cluster,
    run_inputs: &RunInputs,
    files: (&Controller, &Controller),
) -> Result<Observation, Refusal> {
    let mut world = World { now: run_inputs.now, ..World::default() };
    if let Some(base) = base {
        name_files(&mut world, files.0);
        build(&mut world, base, run_inputs)?;
        follow_members(&mut world, base, cluster);
    }
    name_files(&mut world, files.1);
    world.provide_hosts(cluster);
    world.settle();
    Ok(world.observe(cluster))
}

fn name_files(world: &mut World, files: &Controller) {
    (world.keys.own, world.keys.also_trusted) = (files.ca.clone(), files.also_trusted.clone());
}

/// Carries out the first apply of `base`.
fn build(world: &mut World, base: &Cluster, run_inputs: &RunInputs) -> Result<(), Refusal> {
    // It was protected only after it had been built.
    let base = &Cluster { protect: false, ..base.clone() };
    let (fingerprint, pem) = ("assumed".to_owned(), "the cluster's CA\n".to_owned());
    let ca = Authority { fingerprint, pem, ..run_inputs.ca };
    let run_inputs =
        &RunInputs { now: run_inputs.now, token: "assumed".into(), ca, ephemeral: false };

    world.provide_hosts(base);
    let session = world.open(base);
    let inputs =
        Inputs { cluster: base, seen: &session.seen, overrides: &Overrides::default(), run_inputs };
    let plan = apply::plan(inputs, CertRequest::Keep)?;
    plan.steps.iter().try_for_each(|step| {
        world.perform(&session, &plan, step, &run_inputs.ca, &mut |_| Ok(())).map_err(|fault| {
            Refusal::BadInput(format!("the base inventory cannot be built: {}: {fault}", step.id))
        })
    })
}

/// Gives each machine the address of the member that stays on it.
fn follow_members(world: &mut World, base: &Cluster, cluster: &Cluster) {
    // The stronger clue comes first. A name is none: with a new address and no `ssh.host` to say
    // otherwise, the graver reading is taken, that the member gets a new machine.
    let clues: [fn(&Member, &Member) -> bool; 2] = [
        |old, new| {
            let login = |member: &Member| {
                (
                    member.ssh.host.clone().unwrap_or_else(|| member.address.to_string()),
                    member.ssh.port,
                    member.ssh.jump.clone(),
                )
            };
            login(old) == login(new)
        },
        |old, new| old.address == new.address,
    ];
    let mut hosts: BTreeMap<&Name, usize> = BTreeMap::new();
    for clue in clues {
        for new in &cluster.members {
            let olds = base.members.iter().filter(|old| clue(old, new));
            let mut nodes = olds.filter_map(|old| world.locate(&old.address));
            if let Some(node) = nodes.find(|node| !hosts.values().any(|taken| taken == node)) {
                hosts.entry(&new.name).or_insert(node);
            }
        }
    }
    for (node, machine) in world.machines.iter_mut().enumerate() {
        for member in &cluster.members {
            match hosts.get(&member.name) == Some(&node) {
                true => machine.addresses.insert(member.address.clone()),
                false => machine.addresses.remove(&member.address),
            };
        }
        // Another service has folders of its own, and finds nothing of the first in them.
        if base.etcd.service != cluster.etcd.service {
            machine.stop();
            machine.disk.installation = Installation::default();
            machine.disk.files.commands.clear();
        }
    }
}
