//! Plans that are reviewed before they run, and users' playbooks.

mod offline;
mod playbooks;
mod saved;

use crate::support::*;

/// Makes `site.yaml` the inventory's one playbook.
fn set_playbook(world: &World, text: &str) {
    world.write("site.yaml", text);
    world.edit(|it| it["playbooks"] = json!(["site.yaml"]));
}

/// Runs `check` on an edited inventory, and takes the edit back.
fn with_edit(world: &World, edit: impl FnOnce(&mut Value), check: impl FnOnce()) {
    let before = world.inventory();
    world.edit(edit);
    check();
    world.edit(|it| *it = before);
}
