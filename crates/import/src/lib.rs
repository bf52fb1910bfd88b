//! Internal to etcdctl-provision, with no stable API: reads other tools' inventories.
//!
//! Each source fills a [`Draft`], and [`Draft::write`] turns that into the text of an inventory.
//! The files hold passwords and keys, so a value is shown only once it has been read as a type that
//! cannot be one, and errors give a place without quoting the line.

mod ansible;
mod draft;
mod etcd_config;
mod kubekey;
mod node;
mod notes;
mod refusal;
pub mod running;
mod settings;
mod source;
mod write;
mod yaml;

use std::path::Path;

use provision_inventory::Error;
use provision_inventory::activity::{self, Subject};

pub use crate::draft::{Backup, Ca, Draft, Member, Ports, Remark, RemarkKind, Ssh, Tls, Value};
pub use crate::etcd_config::etcd_config;
use crate::notes::Notes;
pub use crate::write::{Fault, Written};

/// Reads a KubeKey or Ansible inventory, with the files beside it that its tool would read.
/// `config` names KubeKey v4's Config or kubeasz's `config.yml`, in place of the one found there.
pub fn read(path: &Path, config: Option<&Path>) -> Result<Draft, Error> {
    let read =
        activity::during(Subject::Document, || path.display().to_string(), || draft(path, config));
    read.map_err(|error| match error.hint.contains("import --host") {
        true => error,
        false => {
            Error { hint: format!("{}; {}", error.hint, refusal::ask_the_cluster(None)), ..error }
        }
    })
}

fn draft(path: &Path, config: Option<&Path>) -> Result<Draft, Error> {
    let document = source::open(path)?;
    let mut notes = Notes::default();
    let is_yaml = source::has_yaml_extension(path);
    let draft = if !is_yaml && ansible::has_sections(&document.text) {
        ansible::from_ini(&document, path, config, &mut notes)?
    } else {
        let trees = yaml::load(&document, &mut notes)?;
        if trees.iter().any(|tree| tree.get("kind").is_some() || tree.get("apiVersion").is_some()) {
            kubekey::read(&trees, path, config, &mut notes)?
        } else {
            let hint = "check that this is the right file, and that it was saved";
            let empty = || Error::in_file(&document.name, "the file is empty", hint);
            ansible::from_yaml(yaml::only(&trees)?.ok_or_else(empty)?, path, config, &mut notes)?
        }
    };
    Ok(Draft { remarks: notes.remarks, ..draft })
}
