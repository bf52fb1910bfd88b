//! Data directories, and the files and folders that the catalogue lists or an etcd has named.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::HostPath;
use provision_plan::state::Code;

use super::Purpose;
use super::context::{AuditContext, Remedy, behind_a_link};
use super::facts::{Kind, Linked, Package, PathFacts, Role, file_name};
use crate::Severity;

/// Where `apply` links the programs of the default service.
const OUR_LINK: &str = "/usr/local/bin/etcd";

pub(super) fn judge(context: &mut AuditContext) {
    let audit_facts = context.audit_facts;
    let role = |path: &HostPath| {
        audit_facts
            .listed
            .iter()
            .find(|leftover| leftover.path == *path)
            .map(|leftover| &leftover.role)
    };
    let folders: BTreeSet<_> = audit_facts
        .listed
        .iter()
        .filter(|leftover| leftover.role == Role::Folder)
        .map(|leftover| &leftover.path)
        .collect();
    let mut grouped: BTreeMap<&HostPath, Vec<&HostPath>> = BTreeMap::new();

    for (path, entry) in &audit_facts.paths {
        if context.is_ours(path) || context.cleanup.removal.unit_files.contains(path) {
            continue;
        }
        let traced =
            context.traced.contains(path) || audit_facts.marked_for_removal.contains(path.as_str());
        let outermost =
            folders.iter().find(|folder| path.starts_with(folder) && !context.is_ours(folder));
        match (entry.kind, role(path)) {
            (_, Some(Role::Keep(_))) => kept(context, path, entry),
            (Kind::Data { .. } | Kind::Wal, role)
                if traced || role.is_some() || context.is_in_our_data_dir(path) =>
            {
                data(context, path, entry)
            }
            (Kind::Folder, Some(Role::Folder)) => {
                outermost.iter().for_each(|folder| _ = grouped.entry(folder).or_default());
            }
            (Kind::Folder, _) => {}
            (_, Some(Role::File)) => match outermost
                .filter(|_| flaw(entry).is_none() && obstacle(context, path).is_none())
            {
                Some(folder) => grouped.entry(folder).or_default().push(path),
                None => file(context, path, entry),
            },
            _ if traced => file(context, path, entry),
            (Kind::NotPem, _) if is_named_by_a_unit(context, path) => {
                let message = format!("{path} is named like a certificate or key, and is not PEM");
                let remedy = Remedy::Kept("replace or delete it".into());
                context.report((Code::Leftover, Severity::Warning), [path], message, remedy);
            }
            _ => {}
        }
    }
    for (folder, files) in grouped {
        judge_folder(context, folder, &files, &folders);
    }
}

/// A file such as `/etc/hosts` may hold something of several installers.
fn kept(context: &mut AuditContext, path: &HostPath, entry: &PathFacts) {
    let audit_facts = context.audit_facts;
    for listed in audit_facts.listed.iter().filter(|leftover| leftover.path == *path) {
        let Role::Keep(what) = &listed.role else { continue };
        let message = format!("{path} holds {what}{}", flaw(entry).unwrap_or_default());
        let severity = if entry.kind == Kind::NotPem { Severity::Warning } else { Severity::Note };
        let remedy = Remedy::Kept("delete that by hand, if it is not needed".into());
        context.report((Code::Leftover, severity), [path], message, remedy).origin =
            Some(listed.origin.clone());
    }
}

fn is_named_by_a_unit(context: &AuditContext, path: &HostPath) -> bool {
    context.audit_facts.units.iter().any(|unit| unit.mentions_etcd && unit.named.contains(path))
}

fn flaw(entry: &PathFacts) -> Option<&'static str> {
    match entry.kind {
        Kind::NotPem => Some(", and is not PEM"),
        Kind::Script => Some(", and is a wrapper script"),
        Kind::Dangling => Some(", and is a link to nothing"),
        _ => None,
    }
}

/// The etcd that stays and was installed by a tool which also makes `path`.
pub(super) fn layout_user<'c>(context: &'c AuditContext, path: &HostPath) -> Option<&'c String> {
    let listed = &context.audit_facts.listed;
    let origins =
        listed.iter().filter(|leftover| leftover.path == *path).map(|leftover| &leftover.origin);
    let mut siblings =
        origins.flat_map(|origin| listed.iter().filter(move |leftover| leftover.origin == *origin));
    siblings.find_map(|sibling| context.used_by_etcd.get(&sibling.path))
}

fn obstacle(context: &AuditContext, path: &HostPath) -> Option<(String, String)> {
    context.obstacle(path).or_else(|| {
        let who = layout_user(context, path)?;
        Some((format!("it may belong to {who}"), "delete it once that is gone".into()))
    })
}

fn file(context: &mut AuditContext, path: &HostPath, entry: &PathFacts) {
    let in_the_way = path.as_str() == OUR_LINK && context.cluster.etcd.service.as_str() == "etcd";
    let mut message =
        format!("{path} is left from another etcd{}", flaw(entry).unwrap_or_default());
    if in_the_way {
        message += "; our link belongs there";
    }
    let (severity, remedy) = match obstacle(context, path) {
        Some((why, fix)) if in_the_way => {
            message += &format!("; {why}");
            (Severity::Error, Remedy::Kept(format!("{fix}, or set another etcd.service")))
        }
        Some(_) if package_is_reported(context, entry) => return,
        // The etcd that it belongs to has a finding of its own.
        Some(_) if entry.kind != Kind::NotPem && layout_user(context, path).is_some() => return,
        Some((why, fix)) => {
            message += &format!("; {why}");
            (
                if entry.kind == Kind::NotPem { Severity::Warning } else { Severity::Note },
                Remedy::Kept(fix),
            )
        }
        None => {
            context.cleanup.removal.files.insert(path.clone());
            match in_the_way {
                true => (Severity::Error, Remedy::Cleared("delete it".into())),
                false => context.surplus(),
            }
        }
    };
    context.report((Code::Leftover, severity), [path], message, remedy);
}

/// One finding for a package is enough, as one command removes all its files.
fn package_is_reported(context: &AuditContext, entry: &PathFacts) -> bool {
    let removal = entry.package.as_ref().map(Package::removal);
    removal.is_some_and(|removal| {
        context.findings.iter().any(|finding| finding.fix.contains(&removal))
    })
}

fn data(context: &mut AuditContext, dir: &HostPath, entry: &PathFacts) {
    let in_the_way = context.is_in_our_data_dir(dir);
    let mut message = format!("{dir} holds data of an etcd that is not ours");
    if in_the_way {
        message += ", where ours belongs";
    }
    let unsaved = entry.kind == Kind::Data { database: false }
        && context.purpose != Purpose::Purging { no_backup: true };
    let obstacle = match context.used_by_etcd.get(dir) {
        Some(_) if !in_the_way => return,
        Some(who) => Some((format!("{who} uses it"), "set another data_dir".into())),
        None if entry.linked != Linked::No => Some(behind_a_link()),
        None if unsaved => Some((
            "it has no database file that could be saved".into(),
            "move it away, or run `reset --purge --no-backup` where no cluster of ours is needed"
                .into(),
        )),
        None => None,
    };
    let remedy = match obstacle {
        Some((why, fix)) => {
            message += &format!("; {why}");
            Remedy::Kept(fix)
        }
        None => {
            context.cleanup.removal.data.insert(dir.clone());
            if entry.kind == (Kind::Data { database: true }) {
                context.cleanup.databases.insert(dir.clone());
            }
            Remedy::Cleared("move the data away".into())
        }
    };
    let severity = if in_the_way { Severity::Error } else { Severity::Warning };
    context.report((Code::Leftover, severity), [dir], message, remedy);
}

/// One finding for a tool's folder, with the `files` in it that have none of their own.
fn judge_folder(
    context: &mut AuditContext,
    folder: &HostPath,
    files: &[&HostPath],
    listed: &BTreeSet<&HostPath>,
) {
    let audit_facts = context.audit_facts;
    context.cleanup.removal.files.extend(files.iter().copied().cloned());
    let mut foreign_entries = Vec::new();
    // From the inside out, as a folder can go only once those in it have.
    for &inner in listed.iter().rev().filter(|entry| entry.starts_with(folder)) {
        let Some(entry) = audit_facts.paths.get(inner).filter(|info| info.kind == Kind::Folder)
        else {
            continue;
        };
        let removal = &context.cleanup.removal;
        let staying = entry.contents.iter().map(|name| inner.join(name));
        let staying: Vec<_> = staying
            .filter(|path| !removal.files.contains(path) && !removal.folders.contains(path))
            .collect();
        if staying.is_empty()
            && entry.linked == Linked::No
            && !context.is_ours(inner)
            && obstacle(context, inner).is_none()
        {
            context.cleanup.removal.folders.insert(inner.clone());
        }
        foreign_entries.extend(
            staying
                .into_iter()
                .filter(|path| !audit_facts.listed.iter().any(|known| known.path == *path)),
        );
    }
    foreign_entries.retain(|path| !context.is_ours(path));
    let names = |paths: Vec<&HostPath>| {
        provision_plan::state::abridged(&paths.into_iter().map(file_name).collect::<Vec<_>>())
    };
    let mut message = format!("{folder} is left from another etcd");
    if !files.is_empty() {
        message += &format!(", with {}", names(files.to_vec()));
    }
    if !foreign_entries.is_empty() {
        message += &format!(
            "; it stays, as it holds something else: {}",
            names(foreign_entries.iter().collect())
        );
    }
    if !files.is_empty() || context.cleanup.removal.folders.contains(folder) {
        let (severity, remedy) = context.surplus();
        context.report((Code::Leftover, severity), [folder], message, remedy);
    } else if !foreign_entries.is_empty() && obstacle(context, folder).is_none() {
        let remedy = Remedy::Kept("delete it by hand, if that is not needed".into());
        context.report((Code::Leftover, Severity::Note), [folder], message, remedy);
    }
}
