//! From the files and folders of `-f` to clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use provision_engine::Failure;
use provision_engine::controller::clashes;
use provision_inventory::{Access, Cluster};
use serde::de::IgnoredAny;

use crate::render::failure::of_inventory;

pub struct Inventory {
    pub file: PathBuf,
    pub name: Option<String>,
    pub cluster: Result<Cluster, Failure>,
    access: Access,
}

const NO_INVENTORY: &str =
    "a folder stands for its *.yaml, *.yml and */cluster.yaml, except those that others extend";

/// In the order in which they are named, and by path within a folder. A file counts once.
pub fn read(paths: &[PathBuf], access: Access) -> Result<Vec<Inventory>, Failure> {
    let mut all = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => all.extend(in_folder(path, access)?),
            false => all.push(load(path, access)),
        }
    }
    let mut seen = BTreeSet::new();
    all.retain(|inventory| seen.insert(real(&inventory.file)));
    drop_bases(&mut all, paths);
    if all.is_empty() {
        return Err(Failure::bad_input(
            format!(
                "there is no inventory in {}",
                paths.iter().map(|path| path.display()).join(", ")
            ),
            NO_INVENTORY,
        ));
    }

    let sound = all.iter().enumerate();
    let sound = sound.filter_map(|(at, inventory)| {
        Some((at, &*inventory.file, inventory.cluster.as_ref().ok()?))
    });
    for (index, failure) in clashes::among(sound) {
        if let Some(inventory) = all.get_mut(index) {
            inventory.cluster = Err(failure);
        }
    }
    Ok(all)
}

fn real(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.to_owned())
}

/// A base is a file that lacks the name or the members of a cluster and that another extends, or
/// that has only settings and was merely found. One that is a whole inventory is a cluster too.
fn drop_bases(all: &mut Vec<Inventory>, named: &[PathBuf]) {
    let (mut extended, mut partial, mut bare) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for Inventory { file, cluster, access, .. } in &*all {
        if let Ok(cluster) = cluster {
            extended.extend(cluster.sources.bases.iter().map(|base| real(base)));
        } else if let Ok((tree, bases)) = provision_inventory::merged(file, *access) {
            extended.extend(bases.iter().map(|base| real(base)));
            let has = ["name", "members"].map(|key| tree.keys().any(|own| own == key));
            let known = provision_inventory::schema();
            let is_known = |key: &str| known["properties"].get(key).is_some();
            partial.extend(has.contains(&false).then(|| real(file)));
            let is_meant = named.contains(file) || file.ends_with("cluster.yaml");
            let has_only_settings = !is_meant && !has.contains(&true) && tree.keys().all(is_known);
            bare.extend((has_only_settings && tree.keys().next().is_some()).then(|| real(file)));
        }
    }
    bare.extend(partial.intersection(&extended).cloned());
    all.retain(|inventory| !bare.contains(&real(&inventory.file)));
}

fn load(file: &Path, access: Access) -> Inventory {
    let cluster = provision_inventory::load(file, access).map_err(of_inventory);
    let name = cluster.as_ref().ok().map(|cluster| cluster.name.to_string());
    Inventory { file: file.to_owned(), name, cluster, access }
}

/// A YAML file is taken for an inventory unless it is plainly something else, so that a broken
/// one is reported and not passed over.
fn in_folder(folder: &Path, access: Access) -> Result<Vec<Inventory>, Failure> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|cause| {
        let message = format!("cannot read the folder {}: {cause}", folder.display());
        Failure::bad_input(message, "check its permissions")
    })?;
    let visible =
        entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let files = visible.map(|entry| entry.path()).filter_map(|path| match path.is_dir() {
        true => inventory_below(&path),
        false => path
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml")
            .then_some(path),
    });

    let mut found = Vec::new();
    for file in files.collect::<BTreeSet<_>>() {
        // A subfolder that is a link may lead anywhere.
        let above = file.parent().map(real).and_then(|own| Some(own.parent()?.to_owned()));
        let is_below = access == Access::InventoryFolder && above == Some(real(folder));
        let mut inventory = load(&file, if is_below { Access::Subfolder } else { access });
        if let Err(failure) = &mut inventory.cluster {
            let keys = top_keys(&file).unwrap_or_default();
            let has = |key: &str| keys.contains_key(key);
            if !has("members") && !has("etcd") {
                if has("tasks") || (has("plan") && has("checksum")) {
                    continue;
                }
                failure.hint += "\nif it is no inventory, move it into a subfolder";
            }
        }
        found.push(inventory);
    }
    if found.is_empty() {
        return Err(Failure::bad_input(
            format!("there is no inventory in {}", folder.display()),
            NO_INVENTORY,
        ));
    }
    Ok(found)
}

/// A subfolder that cannot be entered may hide a cluster, so it is reported too.
fn inventory_below(subfolder: &Path) -> Option<PathBuf> {
    let file = subfolder.join("cluster.yaml");
    let is_absent = file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    (!is_absent && !subfolder.ends_with("lost+found")).then_some(file)
}

fn top_keys(file: &Path) -> Option<BTreeMap<String, IgnoredAny>> {
    serde_saphyr::from_str(&provision_files::read_stored(file).ok()?).ok()
}

#[test]
fn a_subfolder_that_cannot_be_entered_is_not_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let closed = |name: &str| {
        // Permissions would not stop root, who runs the tests.
        std::os::unix::fs::symlink(name, folder.path().join(name)).unwrap();
        inventory_below(&folder.path().join(name))
    };
    assert_eq!(closed("prod"), Some(folder.path().join("prod/cluster.yaml")));
    assert_eq!(closed("lost+found"), None);
    assert_eq!(inventory_below(folder.path()), None);
}
