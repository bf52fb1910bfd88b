//! One value that stands for all that an inventory asks of the hosts.

use itertools::Itertools;
use provision_inventory::{Auth, Backup, Cluster, Etcd, Member, OwnCa, Tls, User};

use super::{InvalidInventory, fingerprint, list, outline, sha256};

/// How the inventory is written, how the hosts are reached and where the binaries come from have no
/// part in it. No pattern here has `..`, so a new key does not compile until it is hashed or passed
/// over by name. Hash it only where it is set, as records hold the digests of earlier releases.
pub fn inventory_digest(cluster: &Cluster) -> Result<String, InvalidInventory> {
    let Cluster {
        etcd,
        tls,
        members,
        auth,
        backup,
        playbooks,
        preferred_leaders,
        store,
        name: _,
        protect: _,
        root_login: _,
        folder: _,
        ssh: _,
        window: _,
        sources: _,
        warnings: _,
    } = cluster;
    // Another service is another installation, with records of its own.
    let Etcd {
        version,
        client_port,
        peer_port,
        metrics_port,
        install_root,
        service: _,
        source: _,
        sha256: _,
    } = etcd;
    // Lifetimes change no host until a certificate is due. A saved plan notes them by themselves.
    let Tls {
        enabled,
        allow_plain_clients,
        ca,
        trust,
        sans,
        dir: _,
        valid_for: _,
        renew_before: _,
    } = tls;
    let mut lines = vec![
        format!("etcd {version} {client_port} {peer_port}"),
        format!("metrics {}", metrics_port.unwrap_or(0)),
        format!("tls {enabled} {allow_plain_clients}"),
    ];
    let is_usual = install_root.as_str() == "/opt/etcdctl-provision";
    lines.extend((!is_usual).then(|| format!("binaries {install_root}")));
    lines.extend(sans.iter().map(|san| format!("san {san}")));
    let file_name =
        |file: &std::path::Path| file.file_name().unwrap_or_default().display().to_string();
    lines.extend(ca.iter().map(|OwnCa { cert, signing: _ }| format!("ca {}", file_name(cert))));
    lines.extend(trust.iter().map(|file| format!("trust {}", file_name(file))));
    if let Some(Backup { schedule, keep, dir, after }) = backup {
        lines.push(format!(
            "backup {schedule} {keep} {dir} {}",
            after.as_deref().unwrap_or_default()
        ));
    }
    // A folder's path differs from clone to clone.
    lines.extend(store.iter().map(|_| "store".into()));
    lines.extend(list(preferred_leaders).map(|all| format!("prefer {all}")));
    if let Some(auth @ Auth { roles, users: _, root_password: _ }) = auth {
        for (name, User { roles, password }) in auth.accounts() {
            lines.push(format!("user {name} {}", password.is_some()));
            lines.extend(roles.iter().map(|role| format!("user {name} has {role}")));
        }
        for (role, grants) in roles {
            lines.push(format!("role {role}"));
            lines.extend(
                grants
                    .iter()
                    .map(|(keys, permission)| format!("role {role} {} {keys}", permission.name())),
            );
        }
    }
    for member @ Member { name, address, zone, listen, data_dir, wal_dir, settings, ssh: _ } in
        members
    {
        let optional =
            wal_dir.iter().map(ToString::to_string).chain(listen.map(|ip| ip.to_string()));
        let words = [name.to_string(), address.to_string(), data_dir.to_string()]
            .into_iter()
            .chain(optional);
        lines.push(format!("member {}", words.format(" ")));
        lines.extend(zone.iter().map(|zone| format!("{name} is in {zone}")));
        lines.extend(settings.iter().map(|(setting, value)| format!("{name} {setting}={value}")));
        if !playbooks.is_empty() {
            let tasks = outline(cluster, member)?.into_iter().filter(|task| !task.builtin);
            lines.extend(tasks.map(|task| format!("{name} {}", fingerprint(&task.resource))));
        }
    }
    lines.sort();
    Ok(sha256(lines.join("\n")))
}
