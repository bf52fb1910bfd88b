//! Why a well-formed file yields no inventory.

use provision_inventory::Error;

use crate::Ssh;
use crate::source::Place;

/// Well above what an inventory allows. It bounds the work that a mistaken group can ask of us.
const MAX_HOSTS: usize = 100;

/// The way on that needs no file. `ssh` is how one of the members is reached.
pub(crate) fn ask_the_cluster(ssh: Option<&Ssh>) -> String {
    let destination = ssh.and_then(|ssh| ssh.destination().known().cloned());
    let destination = destination.as_deref().unwrap_or("USER@HOST").trim_end_matches(":22");
    format!("`import --host {destination}` asks the running cluster instead")
}

pub(crate) fn static_pods(at: &Place, ssh: Option<&Ssh>) -> Error {
    at.error("etcd runs in static pods, which this file does not describe", ask_the_cluster(ssh))
}

/// `group` names what lists the members.
pub(crate) fn check_count(count: usize, at: &Place, group: &str) -> Result<(), Error> {
    let (cause, hint) = match count {
        0 => (format!("{group} is missing or has no hosts"), "check its spelling and indentation"),
        1..=MAX_HOSTS => return Ok(()),
        _ => (format!("{group} has {count} hosts"), "list only etcd's members there"),
    };
    Err(Error::in_file(&at.document.name, cause, hint))
}
