//! What kubeasz makes of an inventory.

use std::path::Path;

use provision_inventory::Error;

use super::groups::Inventory;
use super::{Host, login, vars};
use crate::notes::Notes;
use crate::{Ca, Draft, Member, Tls, Value, refusal};

/// kubeasz has no variables for these: since 2.2.1 they are written into its unit.
const SETTINGS: [(&str, &str); 4] = [
    ("auto-compaction-retention", "1"),
    ("max-request-bytes", "10485760"),
    ("quota-backend-bytes", "8589934592"),
    ("snapshot-count", "50000"),
];

/// Other playbooks have each of these names too, so it takes two.
pub(super) fn recognises(inventory: &Inventory, members: &[Host]) -> bool {
    let groups = ["kube_master", "ex_lb"].map(|group| inventory.has_either_spelling(group));
    let vars = ["NODE_NAME", "CLUSTER_NETWORK", "ca_dir", "cluster_dir"];
    let signs = groups.into_iter().chain(vars.map(|key| Host::any_sets(members, key)));
    signs.filter(|sign| *sign).count() > 1
}

/// `is_recent` says that it is for release 3.0 or later.
pub(super) fn read(
    hosts: Vec<Host>,
    is_recent: bool,
    folder: &Path,
    config: Option<&Path>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let beside = folder.join("config.yml");
    let config = config.or(beside.is_file().then_some(&beside));
    if config.is_none() {
        notes.ask("no config.yml was found; if it moves etcd's data, import again with --config");
    }
    let mut members = Vec::new();
    for mut host in hosts {
        if let Some(config) = config {
            // kubeasz passes it as extra variables, which beat all others.
            vars::overlay_file(&mut host.vars, config, notes)?;
        }
        let mut name = notes.read(host.vars.take("NODE_NAME"));
        if name.is_unset() && is_recent {
            notes.predicted("members are named etcd-<address>");
            name = notes.member_name(&format!("etcd-{}", host.name), &host.name);
        }
        let address = host.name.parse().map(Value::Known).unwrap_or_else(|_| {
            notes.ask(format!("fill in the address of {}, whose name is not one", host.name));
            Value::Unknown
        });
        members.push(Member {
            name,
            address,
            listen: Value::Unset,
            ssh: login::read(&mut host, notes),
            data_dir: notes.folder(host.vars.take("ETCD_DATA_DIR")),
            wal_dir: notes.folder(host.vars.take("ETCD_WAL_DIR")),
            settings: (SETTINGS.into_iter().filter(|_| is_recent))
                .map(|(flag, value)| (flag.into(), Value::Known(value.into())))
                .collect(),
        });
        host.finish(notes);
    }
    if !is_recent {
        notes.left_out(format!(
            "the settings, which differ among kubeasz's releases before 3.0; {}",
            refusal::ask_the_cluster(members.first().map(|member| &member.ssh))
        ));
    }
    notes.left_out(
        "plain HTTP on 127.0.0.1:2379, so clients on the members will need a certificate",
    );
    Ok(Draft {
        tls: Tls { ca: find_ca(folder, notes), ..Tls::default() },
        lacks_settings: !is_recent,
        members,
        ..Draft::default()
    })
}

fn find_ca(folder: &Path, notes: &mut Notes) -> Option<Ca> {
    let find = |name| {
        folder.join("ssl").join(name).canonicalize().ok()?.into_os_string().into_string().ok()
    };
    let ca = find("ca.pem").zip(find("ca-key.pem"));
    match ca {
        Some(_) => notes.predicted("etcd's CA is the one beside the inventory, which is also Kubernetes' CA"),
        None => notes.ask(
            "set `tls.ca` to ca.pem and ca-key.pem in /etc/kubeasz/clusters/<name>/ssl on the deploy \
             host; it is also Kubernetes' CA",
        ),
    }
    ca.map(|(cert, key)| Ca { cert, key: Some(key) })
}
