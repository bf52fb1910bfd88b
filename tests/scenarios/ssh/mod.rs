//! If `ssh HOST` works, `apply` does. Each member is reached in another way, and each host accepts
//! only its own.

mod config;
mod prompts;

use provision_lab::Host;

use crate::support::*;

/// Three members, and an inventory that says nothing about SSH.
fn without_ssh_settings(hosts: usize) -> Result<World> {
    let world = World::new(hosts, 3)?;
    world.edit(|inventory| drop(inventory.as_object_mut().unwrap().remove("ssh")));
    std::fs::create_dir(world.lab.home().join(".ssh"))?;
    Ok(world)
}

/// Runs a script on the controller, in `~/.ssh`.
fn in_dot_ssh(world: &World, script: &str) -> String {
    let mut shell = world.lab.command("sh");
    Run::of(shell.current_dir(world.lab.home().join(".ssh")).args(["-ec", script])).exits(0).stdout
}

fn configure_sshd(host: &Host, settings: &str) -> Result<()> {
    host.write("/etc/ssh/sshd_config.d/test.conf", settings)?;
    host.sh("systemctl restart ssh").map(drop)
}
