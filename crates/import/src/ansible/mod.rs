//! Ansible inventories, as Kubespray and kubeasz use them.

mod groups;
mod ini;
mod kubeasz;
mod kubespray;
mod login;
mod pattern;
mod vars;
mod yaml;

use std::path::Path;
use std::rc::Rc;

use provision_inventory::input::Document;
use provision_inventory::{Error, Name};

use self::groups::Inventory;
pub(super) use self::ini::has_sections;
use crate::node::{Fields, Node};
use crate::notes::Notes;
use crate::source::{self, Place};
use crate::{Draft, refusal};

/// A host with all of its variables.
struct Host {
    name: String,
    vars: Fields,
}

pub(super) fn from_ini(
    document: &Rc<Document>,
    path: &Path,
    config: Option<&Path>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let at = Place { document: document.clone(), offset: 0 };
    read(ini::parse(document)?, &at, path, config, notes)
}

pub(super) fn from_yaml(
    tree: &Node,
    path: &Path,
    config: Option<&Path>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    read(yaml::parse(tree, notes)?, &tree.at, path, config, notes)
}

fn read(
    mut inventory: Inventory,
    at: &Place,
    path: &Path,
    config: Option<&Path>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let folder = source::folder_of(path);
    let names = inventory.hosts_of("etcd");
    refusal::check_count(names.len(), at, "the group `etcd`")?;
    let is_kubeasz = kubeasz::recognises(&inventory, &names);
    if !is_kubeasz {
        source::refuse_config(config, "Kubespray")?;
        kubespray::add_implied_group(&mut inventory);
    }
    let mut host = |name: &str| vars::of(name, &inventory, folder, notes);
    let hosts = names.iter().map(|name| host(name)).collect::<Result<Vec<_>, _>>()?;
    let (tool, parent, draft) = if is_kubeasz {
        ("kubeasz", "clusters", kubeasz::read(hosts, folder, config, notes)?)
    } else {
        let bastion = inventory.has_host("bastion").then(|| host("bastion")).transpose()?;
        ("Kubespray", "inventory", kubespray::read(hosts, bastion, notes)?)
    };
    notes.predicted(format!(
        "settings that the files do not give are {tool}'s defaults; variables from its command \
         line or its roles are not seen"
    ));
    let origin = format!("{}, read as {tool}'s", path.display());
    Ok(Draft { origin, name: name_below(parent, folder).into(), ..draft })
}

/// Both tools keep each cluster in a folder of its name, inside one called `parent`.
fn name_below(parent: &str, folder: &Path) -> Option<Name> {
    let folder = Path::new(".").join(folder).canonicalize().ok()?;
    let name = folder.file_name()?.to_str()?.parse().ok();
    name.filter(|_| folder.parent().is_some_and(|above| above.ends_with(parent)))
}

impl Host {
    /// Lists what is left of the variables that bear on etcd or on the way to the host.
    fn finish(self, notes: &mut Notes) {
        const HARMLESS: [&str; 5] = [
            "ansible_become",
            "ansible_python_interpreter",
            "ansible_pipelining",
            "ansible_ssh_pipelining",
            "ansible_group_priority",
        ];
        notes.leftovers(self.vars, |key| {
            let key = key.to_ascii_lowercase();
            (key.starts_with("etcd_") || key.starts_with("ansible_")) && !HARMLESS.contains(&&*key)
        });
    }
}
