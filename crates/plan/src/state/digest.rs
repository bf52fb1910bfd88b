//! One value that stands for all that an inventory asks of the hosts.

use std::fmt::Write as _;

use provision_inventory::{Backup, Cluster};

use super::desired::{fingerprint, outline};
use super::ids::sha256;
use super::inputs::InvalidInventory;
use super::layout;

/// A digest of what the inventory asks of the hosts. How it is written, how the hosts are reached
/// and where the binaries come from have no part in it.
pub fn inventory_digest(cluster: &Cluster) -> Result<String, InvalidInventory> {
    let (etcd, tls) = (&cluster.etcd, &cluster.tls);
    let mut lines = vec![
        format!("etcd {} {} {}", etcd.version, etcd.client_port, etcd.peer_port),
        format!("metrics {}", etcd.metrics_port.unwrap_or(0)),
        format!("tls {} {}", tls.enabled, tls.allow_plain_clients),
    ];
    lines.extend(tls.sans.iter().map(|san| format!("san {san}")));
    let cas = tls
        .ca
        .iter()
        .map(|own| ("ca", &own.cert))
        .chain(tls.trust.iter().map(|file| ("trust", file)));
    lines.extend(
        cas.map(|(role, file)| {
            format!("{role} {}", file.file_name().unwrap_or_default().display())
        }),
    );
    if let Some(Backup { schedule, keep, dir, after }) = &cluster.backup {
        lines.push(format!(
            "backup {schedule} {keep} {dir} {}",
            after.as_deref().unwrap_or_default()
        ));
    }
    if let Some(auth) = &cluster.auth {
        for (name, user) in auth.accounts() {
            lines.push(format!("user {name} {}", user.password.is_some()));
            lines.extend(user.roles.iter().map(|role| format!("user {name} has {role}")));
        }
        for (role, grants) in &auth.roles {
            lines.push(format!("role {role}"));
            lines.extend(
                grants.iter().map(|(keys, it)| format!("role {role} {} {keys}", it.name())),
            );
        }
    }
    for member in &cluster.members {
        let mut line = format!("member {} {}", member.name, member.address);
        let places = layout::data_dirs(member).map(ToString::to_string);
        for word in places.chain(member.listen.map(|ip| ip.to_string())) {
            let _ = write!(line, " {word}");
        }
        lines.push(line);
        let settings = member.settings.iter();
        lines.extend(settings.map(|(name, value)| format!("{} {name}={value}", member.name)));
        if !cluster.playbooks.is_empty() {
            let tasks = outline(cluster, member)?.into_iter().filter(|task| !task.builtin);
            lines.extend(
                tasks.map(|task| format!("{} {}", member.name, fingerprint(&task.resource))),
            );
        }
    }
    lines.sort();
    Ok(sha256(lines.join("\n")))
}
