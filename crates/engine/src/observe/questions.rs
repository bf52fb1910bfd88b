//! The questions to ask of a host, which follow from its tasks.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use provision_inventory::{Address, Cluster, Member, Resource};
use provision_plan::state::{Storage, in_generation, layout, outline, sha256};

use crate::Failure;
use crate::service::status::STATUS_SCRIPT;
use crate::session::Script;

/// A former host has no `member`; its record says all that we need to know of its files. `old` is
/// where another installation keeps the data, if the inventory names another place.
pub(crate) fn script(
    cluster: &Cluster,
    member: Option<&Member>,
    old: Option<&Storage>,
) -> Result<Script, Failure> {
    let mut script = Script::reading(cluster, &[STATUS_SCRIPT, include_str!("questions.sh")]);
    script.call("see_system", &[]).call("see_installation", &[]).call("see_status", &[]);
    match member {
        Some(member) => ask_about(&mut script, cluster, member)?,
        None => _ = script.call("see_current_storage", &[&"", &""]).call("see_backup_dir", &[]),
    }
    if let Some(old) = old {
        script.call("see_wal current", &[&old.wal, &old.data_dir]);
        old.dirs().iter().for_each(|dir| _ = script.call("see_volume", &[dir]));
        script.call_with("see_folders", old.dirs());
    }
    super::kubernetes::ask(&mut script, cluster.etcd.peer_port);
    // What is missing or cannot be read is among the facts, and does not fail the script.
    script.call("see_searched; true", &[]);
    Ok(script)
}

fn ask_about(script: &mut Script, cluster: &Cluster, member: &Member) -> Result<(), Failure> {
    if let Address::Dns(name) = &member.address {
        script.call("see_name", &[name]);
    }
    let storage = Storage::of(member);
    script.call(r#"see_writable "$install" /usr/local/bin"#, &[]);
    script.call("see_current_storage", &[&storage.data_dir, &storage.wal]);
    script.call("see_wal wanted", &[&storage.wal, &storage.data_dir]);
    for dir in layout::data_dirs(member) {
        script.call("see_volume", &[dir]);
    }

    let (mut folders, mut files, mut others) = (BTreeSet::new(), Vec::new(), Vec::new());
    let mut expected = String::new();
    for task in
        outline(cluster, member)?.iter().filter(|task| !in_generation(cluster, &task.resource))
    {
        match &task.resource {
            Resource::User { name, .. } => _ = script.call("see_user", &[name]),
            Resource::Unit { name, .. } => _ = script.call("see_unit", &[name]),
            Resource::Sysctl { key, .. } => {
                script.call("see_sysctl", &[key, &sysctl_path(key)]);
            }
            Resource::Binary { path, .. } => {
                script.call("see_binary", &[path, &sha256(path.as_str())]);
            }
            _ => {}
        }
        let Some((path, text)) = layout::place(cluster, &task.resource) else { continue };
        folders.extend(layout::ancestors(&path));
        match (&task.resource, text) {
            (Resource::Directory { .. }, _) => drop(folders.insert(path)),
            (Resource::Certificates { .. }, _) => {
                let names = ["server", "server-key", "peer", "peer-key", "root", "root-key"];
                others.extend(names.map(|name| path.join(&format!("{name}.pem"))));
                others.push(layout::revocation_list(cluster));
            }
            (_, Some(text)) => {
                let _ = write!(expected, "{} {path}|", sha256(text));
                files.push(path);
            }
            (Resource::Secret { .. }, _) => files.push(path),
            (_, None) => others.push(path),
        }
    }
    folders.extend(layout::ancestors(&cluster.config_dir()));
    script.call_with("see_folders", folders).call_with("see_paths", others);
    script.set("sums", expected);
    script.call_with(r#"see_files "$sums" "$config"/generations/*/*"#, files);
    Ok(())
}

/// As in sysctl.d: a key with a slash before any dot is a path already, and otherwise the two swap.
pub(crate) fn sysctl_path(key: &str) -> String {
    let dotted = key.chars().find(|c| "./".contains(*c)) == Some('.');
    let swap = |character| match character {
        '.' if dotted => '/',
        '/' if dotted => '.',
        other => other,
    };
    format!("/proc/sys/{}", key.chars().map(swap).collect::<String>())
}
