//! A host's variables, from the inventory and the `group_vars` and `host_vars` beside it.

use std::path::Path;

use provision_inventory::Error;

use super::Host;
use super::groups::Inventory;
use crate::node::Fields;
use crate::notes::Notes;
use crate::{source, yaml};

/// It ends a loop of links.
const MAX_FOLDER_DEPTH: usize = 8;

pub(super) fn of(
    host: &str,
    inventory: &Inventory,
    folder: &Path,
    notes: &mut Notes,
) -> Result<Host, Error> {
    let mut vars = Fields::default();
    let groups = inventory.groups_of(host);
    // Any group's file beats every group's variables in the inventory, even the file of `all`.
    groups
        .iter()
        .filter_map(|group| inventory.group_vars(group))
        .for_each(|layer| vars.replace(layer));
    for group in groups {
        overlay_named(&mut vars, &folder.join("group_vars"), group, notes)?;
    }
    inventory.host_vars(host).for_each(|layer| vars.replace(layer));
    overlay_named(&mut vars, &folder.join("host_vars"), host, notes)?;
    Ok(Host { name: host.to_owned(), vars })
}

/// Ansible reads the first of the spellings that exists, and no other.
fn overlay_named(
    vars: &mut Fields,
    folder: &Path,
    name: &str,
    notes: &mut Notes,
) -> Result<(), Error> {
    if name.contains('/') || name.starts_with('.') {
        return Ok(());
    }
    let spellings =
        ["", ".yml", ".yaml", ".json"].map(|extension| folder.join(format!("{name}{extension}")));
    let mut found = Vec::new();
    for path in &spellings {
        found.extend(source::exists(path)?.then_some(path));
    }
    let Some((first, others)) = found.split_first() else { return Ok(()) };
    for other in others {
        notes.left_out(format!(
            "{}, which Ansible skips too, for {}",
            other.display(),
            first.display()
        ));
    }
    overlay_tree(vars, first, 0, notes)
}

fn overlay_tree(
    vars: &mut Fields,
    path: &Path,
    depth: usize,
    notes: &mut Notes,
) -> Result<(), Error> {
    if path.is_file() {
        return overlay_file(vars, path, notes);
    }
    if depth > MAX_FOLDER_DEPTH {
        let hint = "check for a link that leads back to a folder above it";
        return Err(Error::in_file(
            &path.to_string_lossy(),
            "the folders are nested too deeply",
            hint,
        ));
    }
    for inner in source::list(path)? {
        let is_bare = inner.extension().is_none();
        if (inner.is_dir() && is_bare)
            || (inner.is_file() && (is_bare || source::has_yaml_extension(&inner)))
        {
            overlay_tree(vars, &inner, depth + 1, notes)?;
        }
    }
    Ok(())
}

pub(super) fn overlay_file(vars: &mut Fields, path: &Path, notes: &mut Notes) -> Result<(), Error> {
    let document = source::open(path)?;
    if document.text.starts_with("$ANSIBLE_VAULT;") {
        notes.left_out(format!(
            "{}, which is encrypted; check what it sets with `ansible-vault view`",
            document.name
        ));
    } else if let Some(tree) = yaml::only(&yaml::load(&document, notes)?)? {
        vars.replace(&*tree.entries("a file of variables")?);
    }
    Ok(())
}
