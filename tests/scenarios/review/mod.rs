//! Plans that are reviewed before they run, and users' playbooks.

mod offline;
mod playbooks;
mod saved;

use crate::support::*;

/// Makes `site.yaml` the inventory's one playbook.
fn set_playbook(world: &World, text: &str) {
    world.write("site.yaml", text);
    world.edit(|inventory| inventory["playbooks"] = json!(["site.yaml"]));
}

/// Runs `check` on an edited inventory, and takes the edit back.
fn with_edit(world: &World, edit: impl FnOnce(&mut Value), check: impl FnOnce()) {
    let before = world.inventory();
    world.edit(edit);
    check();
    world.edit(|inventory| *inventory = before);
}

/// Lab hosts share this machine's kernel and may not change it, so files stand in for parameters.
fn fake_sysctls(world: &World) -> Result<()> {
    let script = "echo 60 >/run/swappiness; mount --bind /run/swappiness /proc/sys/vm/swappiness
        echo 128 >/run/somaxconn; mount --bind /run/somaxconn /proc/sys/net/core/somaxconn";
    world.lab.hosts().iter().try_for_each(|host| host.sh(script).map(drop))
}
