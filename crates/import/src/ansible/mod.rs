//! Ansible inventories, as Kubespray, kubeasz and others use them.

mod groups;
mod ini;
mod kubeasz;
mod kubespray;
mod login;
mod other;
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
use crate::notes::{Notes, is_key_like};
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
    inventory: Inventory,
    at: &Place,
    path: &Path,
    config: Option<&Path>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let folder = source::folder_of(path);
    let group = etcd_group(&inventory, at)?;
    let names = inventory.hosts_of(&group);
    refusal::check_count(names.len(), at, &format!("the group `{group}`"))?;
    let hosts = |inventory: &Inventory, notes: &mut Notes| {
        let all = names.iter().map(|name| vars::of(name, inventory, folder, notes));
        all.collect::<Result<Vec<_>, _>>()
    };
    // Kubespray's signs may be among the variables of a group that only Kubespray would make.
    let mut implied = inventory.clone();
    kubespray::add_implied_group(&mut implied);
    let probed = hosts(&implied, &mut Notes::default())?;
    let shown = path.display();
    let (tool, parent, draft) = if group == "etcd" && kubeasz::recognises(&inventory, &probed) {
        let is_recent = inventory.has_group("kube_master");
        let hosts = hosts(&inventory, notes)?;
        ("kubeasz", "clusters", kubeasz::read(hosts, is_recent, folder, config, notes)?)
    } else if group == "etcd" && kubespray::recognises(&inventory, &probed) {
        source::refuse_config(config, "Kubespray")?;
        let bastion =
            implied.has_host("bastion").then(|| vars::of("bastion", &implied, folder, notes));
        let hosts = hosts(&implied, notes)?;
        ("Kubespray", "inventory", kubespray::read(&implied, hosts, bastion.transpose()?, notes)?)
    } else {
        source::refuse_config(config, "an unknown tool")?;
        let draft = other::read(hosts(&inventory, notes)?, notes);
        return Ok(Draft { origin: format!("the group {group} of {shown}"), ..draft });
    };
    notes.predicted(format!(
        "settings that the files do not give are {tool}'s defaults; variables from its command \
         line or its roles are not seen"
    ));
    let origin = format!("{shown}, read as {tool}'s");
    Ok(Draft { origin, name: name_below(parent, folder).into(), ..draft })
}

/// The group `etcd`, or else the one that has that word in its name.
fn etcd_group(inventory: &Inventory, at: &Place) -> Result<String, Error> {
    let has_hosts = |group: &&str| !inventory.hosts_of(group).is_empty();
    let is_named = |group: &&str| is_key_like(group) && group.to_lowercase().contains("etcd");
    let named: Vec<_> =
        inventory.group_names().filter(is_named).filter(has_hosts).take(20).collect();
    match named.as_slice() {
        [first, others @ ..] if !named.contains(&"etcd") => {
            let hosts = inventory.hosts_of(first);
            match others.iter().all(|other| inventory.hosts_of(other) == hosts) {
                true => Ok((*first).to_owned()),
                false => Err(Error::in_file(
                    &at.document.name,
                    format!("any of these groups may be the cluster: {}", named.join(", ")),
                    refusal::ask_the_cluster(None),
                )),
            }
        }
        _ => Ok("etcd".to_owned()),
    }
}

/// Both tools keep each cluster in a folder of its name, inside one called `parent`.
fn name_below(parent: &str, folder: &Path) -> Option<Name> {
    let folder = Path::new(".").join(folder).canonicalize().ok()?;
    let name = folder.file_name()?.to_str()?.parse().ok();
    name.filter(|_| folder.parent().is_some_and(|above| above.ends_with(parent)))
}

impl Host {
    fn any_sets(hosts: &[Self], key: &str) -> bool {
        hosts.iter().any(|host| host.vars.has(key))
    }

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
