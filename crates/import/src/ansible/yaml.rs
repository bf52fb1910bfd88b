//! Ansible's YAML inventories: a mapping of groups, each with `hosts`, `children` and `vars`.

use std::rc::Rc;

use provision_inventory::Error;

use super::groups::Inventory;
use crate::node::{Entries, Node, Shape};
use crate::notes::Notes;

pub(super) fn parse(tree: &Node, notes: &mut Notes) -> Result<Inventory, Error> {
    let other = |at: &Node, cause: &str, hint: &str| Err(at.at.error(cause, hint));
    if let Some(plugin) = tree.get("plugin") {
        let hint = "import what `ansible-inventory --list --yaml` prints for it";
        return other(plugin, "this file configures an inventory plugin and lists no hosts", hint);
    }
    if let Some(members) =
        tree.get("members").filter(|members| matches!(members.shape, Shape::List(_)))
    {
        return other(
            members,
            "this is already an etcdctl-provision inventory",
            "use it with `-f`",
        );
    }
    let Shape::Map(groups) = &tree.shape else {
        let hint = "name a KubeKey file, or an Ansible inventory with a group `etcd`";
        return other(tree, "this is neither a YAML mapping nor INI with [sections]", hint);
    };
    let mut inventory = Inventory::default();
    for (name, group) in groups.iter() {
        add_group(&mut inventory, name, group, notes)?;
    }
    inventory.finish()
}

fn add_group(
    inventory: &mut Inventory,
    name: &str,
    group: &Node,
    notes: &mut Notes,
) -> Result<(), Error> {
    inventory.group(name);
    for (key, value) in group.entries("a group")?.iter() {
        match key.as_str() {
            "vars" => inventory.group(name).vars.extend(Entries::clone(&*value.entries("`vars`")?)),
            "hosts" => {
                for (pattern, vars) in names(value, "`hosts`")?.iter() {
                    inventory.add_hosts(name, pattern, &vars.entries("a host's variables")?, &vars.at)?;
                }
            }
            "children" => {
                for (child, group) in names(value, "`children`")?.iter() {
                    add_group(inventory, child, group, notes)?;
                    inventory.group(name).children.insert(child.clone(), group.at.clone());
                }
            }
            _ => notes.left_out(format!(
                "{}: Ansible skips this key too, as a group has only `hosts`, `children` and `vars`",
                value.at
            )),
        }
    }
    Ok(())
}

/// One name may stand in place of a mapping.
fn names(node: &Node, what: &str) -> Result<Rc<Entries>, Error> {
    match node.text().filter(|name| !name.is_empty() && !name.contains(char::is_whitespace)) {
        Some(name) => Ok(Rc::new(
            [(name.to_owned(), Node { at: node.at.clone(), shape: Shape::Null })].into(),
        )),
        None => node.entries(what),
    }
}
