//! Why a well-formed file yields no inventory.

use provision_inventory::Error;

use crate::source::Place;

/// Well above what an inventory allows. It bounds the work that a mistaken group can ask of us.
const MAX_HOSTS: usize = 100;

pub(crate) fn static_pods(at: &Place) -> Error {
    at.error(
        "etcd runs in static pods on the control plane, which cannot be adopted",
        "save a snapshot with etcdctl, describe new hosts with `init`, and `restore` it there",
    )
}

/// `group` names what lists the members.
pub(crate) fn check_count(count: usize, at: &Place, group: &str) -> Result<(), Error> {
    let (cause, hint) = match count {
        0 => (
            format!("{group} is missing or has no hosts"),
            "check its spelling and indentation, and that this is a KubeKey, Kubespray or kubeasz file",
        ),
        1..=MAX_HOSTS => return Ok(()),
        _ => (format!("{group} has {count} hosts"), "list only etcd's members there"),
    };
    Err(Error::in_file(&at.document.name, cause, hint))
}
