//! Data directories, and the files and folders that the catalogue lists or an etcd has named.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::HostPath;
use provision_plan::state::code::Code;

use super::Purpose;
use super::context::{Case, Fate, behind_a_link};
use super::facts::{Entry, Kind, Linked, Package, Role, file_name};
use crate::finding::Severity;

/// Where `apply` links the programs of the default service.
const OUR_LINK: &str = "/usr/local/bin/etcd";

pub(super) fn judge(case: &mut Case) {
    let scene = case.scene;
    let role = |path: &HostPath| scene.listed.iter().find(|it| it.path == *path).map(|it| &it.role);
    let folders: BTreeSet<_> =
        scene.listed.iter().filter(|it| it.role == Role::Folder).map(|it| &it.path).collect();
    let mut grouped: BTreeMap<&HostPath, Vec<&HostPath>> = BTreeMap::new();

    for (path, entry) in &scene.paths {
        if case.is_ours(path) || case.cleanup.removal.unit_files.contains(path) {
            continue;
        }
        let traced = case.traced.contains(path) || scene.condemned.contains(path.as_str());
        let outermost = folders.iter().find(|it| path.starts_with(it) && !case.is_ours(it));
        match (entry.kind, role(path)) {
            (_, Some(Role::Keep(_))) => kept(case, path, entry),
            (Kind::Data { .. } | Kind::Wal, role)
                if traced || role.is_some() || case.is_in_our_data_dir(path) =>
            {
                data(case, path, entry)
            }
            (Kind::Folder, Some(Role::Folder)) => {
                outermost.iter().for_each(|it| _ = grouped.entry(it).or_default());
            }
            (Kind::Folder, _) => {}
            (_, Some(Role::File)) => match outermost
                .filter(|_| flaw(entry).is_none() && obstacle(case, path).is_none())
            {
                Some(folder) => grouped.entry(folder).or_default().push(path),
                None => file(case, path, entry),
            },
            _ if traced => file(case, path, entry),
            (Kind::NotPem, _) if is_named_by_a_unit(case, path) => {
                let message = format!("{path} is named like a certificate or key, and is not PEM");
                let fate = Fate::Kept("replace or delete it".into());
                case.report((Code::Leftover, Severity::Warning), [path], message, fate);
            }
            _ => {}
        }
    }
    for (folder, files) in grouped {
        judge_folder(case, folder, &files, &folders);
    }
}

/// A file such as `/etc/hosts` may hold something of several installers.
fn kept(case: &mut Case, path: &HostPath, entry: &Entry) {
    let scene = case.scene;
    for listed in scene.listed.iter().filter(|it| it.path == *path) {
        let Role::Keep(what) = &listed.role else { continue };
        let message = format!("{path} holds {what}{}", flaw(entry).unwrap_or_default());
        let severity = if entry.kind == Kind::NotPem { Severity::Warning } else { Severity::Note };
        let fate = Fate::Kept("delete that by hand, if it is not needed".into());
        case.report((Code::Leftover, severity), [path], message, fate).origin =
            Some(listed.origin.clone());
    }
}

fn is_named_by_a_unit(case: &Case, path: &HostPath) -> bool {
    case.scene.units.iter().any(|unit| unit.mentions_etcd && unit.named.contains(path))
}

fn flaw(entry: &Entry) -> Option<&'static str> {
    match entry.kind {
        Kind::NotPem => Some(", and is not PEM"),
        Kind::Script => Some(", and is a wrapper script"),
        Kind::Dangling => Some(", and is a link to nothing"),
        _ => None,
    }
}

/// The etcd that stays and was installed by a tool which also makes `path`.
pub(super) fn layout_user<'c>(case: &'c Case, path: &HostPath) -> Option<&'c String> {
    let listed = &case.scene.listed;
    let origins = listed.iter().filter(|it| it.path == *path).map(|it| &it.origin);
    let mut siblings =
        origins.flat_map(|origin| listed.iter().filter(move |it| it.origin == *origin));
    siblings.find_map(|it| case.used_by_etcd.get(&it.path))
}

fn obstacle(case: &Case, path: &HostPath) -> Option<(String, String)> {
    case.obstacle(path).or_else(|| {
        let who = layout_user(case, path)?;
        Some((format!("it may belong to {who}"), "delete it once that is gone".into()))
    })
}

fn file(case: &mut Case, path: &HostPath, entry: &Entry) {
    let in_the_way = path.as_str() == OUR_LINK && case.cluster.etcd.service.as_str() == "etcd";
    let mut message =
        format!("{path} is left from another etcd{}", flaw(entry).unwrap_or_default());
    if in_the_way {
        message += "; our link belongs there";
    }
    let (severity, fate) = match obstacle(case, path) {
        Some((why, fix)) if in_the_way => {
            message += &format!("; {why}");
            (Severity::Error, Fate::Kept(format!("{fix}, or set another etcd.service")))
        }
        Some(_) if package_is_reported(case, entry) => return,
        // The etcd that it belongs to has a finding of its own.
        Some(_) if entry.kind != Kind::NotPem && layout_user(case, path).is_some() => return,
        Some((why, fix)) => {
            message += &format!("; {why}");
            (
                if entry.kind == Kind::NotPem { Severity::Warning } else { Severity::Note },
                Fate::Kept(fix),
            )
        }
        None => {
            case.cleanup.removal.files.insert(path.clone());
            match in_the_way {
                true => (Severity::Error, Fate::Cleared("delete it".into())),
                false => case.surplus(),
            }
        }
    };
    case.report((Code::Leftover, severity), [path], message, fate);
}

/// One finding for a package is enough, as one command removes all its files.
fn package_is_reported(case: &Case, entry: &Entry) -> bool {
    let removal = entry.package.as_ref().map(Package::removal);
    removal.is_some_and(|removal| case.findings.iter().any(|it| it.fix.contains(&removal)))
}

fn data(case: &mut Case, dir: &HostPath, entry: &Entry) {
    let in_the_way = case.is_in_our_data_dir(dir);
    let mut message = format!("{dir} holds data of an etcd that is not ours");
    if in_the_way {
        message += ", where ours belongs";
    }
    let unsaved = entry.kind == Kind::Data { database: false }
        && case.purpose != Purpose::Purging { no_backup: true };
    let obstacle = match case.used_by_etcd.get(dir) {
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
    let fate = match obstacle {
        Some((why, fix)) => {
            message += &format!("; {why}");
            Fate::Kept(fix)
        }
        None => {
            case.cleanup.removal.data.insert(dir.clone());
            if entry.kind == (Kind::Data { database: true }) {
                case.cleanup.databases.insert(dir.clone());
            }
            Fate::Cleared("move the data away".into())
        }
    };
    let severity = if in_the_way { Severity::Error } else { Severity::Warning };
    case.report((Code::Leftover, severity), [dir], message, fate);
}

/// One finding for a tool's folder, with the `files` in it that have none of their own.
fn judge_folder(
    case: &mut Case,
    folder: &HostPath,
    files: &[&HostPath],
    listed: &BTreeSet<&HostPath>,
) {
    let scene = case.scene;
    case.cleanup.removal.files.extend(files.iter().copied().cloned());
    let mut strangers = Vec::new();
    // From the inside out, as a folder can go only once those in it have.
    for &inner in listed.iter().rev().filter(|it| it.starts_with(folder)) {
        let Some(entry) = scene.paths.get(inner).filter(|it| it.kind == Kind::Folder) else {
            continue;
        };
        let removal = &case.cleanup.removal;
        let staying = entry.contents.iter().map(|name| inner.join(name));
        let staying: Vec<_> = staying
            .filter(|it| !removal.files.contains(it) && !removal.folders.contains(it))
            .collect();
        if staying.is_empty()
            && entry.linked == Linked::No
            && !case.is_ours(inner)
            && obstacle(case, inner).is_none()
        {
            case.cleanup.removal.folders.insert(inner.clone());
        }
        strangers.extend(
            staying.into_iter().filter(|it| !scene.listed.iter().any(|known| known.path == *it)),
        );
    }
    strangers.retain(|path| !case.is_ours(path));
    let names = |paths: Vec<&HostPath>| {
        provision_plan::state::words::abridged(
            &paths.into_iter().map(file_name).collect::<Vec<_>>(),
        )
    };
    let mut message = format!("{folder} is left from another etcd");
    if !files.is_empty() {
        message += &format!(", with {}", names(files.to_vec()));
    }
    if !strangers.is_empty() {
        message += &format!(
            "; it stays, as it holds something else: {}",
            names(strangers.iter().collect())
        );
    }
    if !files.is_empty() || case.cleanup.removal.folders.contains(folder) {
        let (severity, fate) = case.surplus();
        case.report((Code::Leftover, severity), [folder], message, fate);
    } else if !strangers.is_empty() && obstacle(case, folder).is_none() {
        let fate = Fate::Kept("delete it by hand, if that is not needed".into());
        case.report((Code::Leftover, Severity::Note), [folder], message, fate);
    }
}
