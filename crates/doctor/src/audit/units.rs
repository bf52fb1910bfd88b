//! Units, drop-ins, enablement links, static pods and cron entries.

use provision_inventory::HostPath;
use provision_plan::state::code::Code;
use provision_plan::state::layout;

use super::context::{Case, Fate, owned_by};
use super::facts::{Linked, Role, Supervisor, Unit, file_name};
use crate::finding::Severity;

const KUBELET: &str = "kubelet.service";

pub(super) fn foreign<'a>(case: &Case<'a>) -> Vec<&'a Unit> {
    let units = case.scene.units.iter();
    units.filter(|unit| unit.alias_of.is_none() && case.owner_of(&unit.name).is_none()).collect()
}

pub(super) fn missing_program<'a>(case: &Case, unit: &'a Unit) -> Option<&'a HostPath> {
    let etcd = unit.words.iter().filter(|word| word.as_str().ends_with("bin/etcd"));
    unit.program.iter().chain(etcd).find(|path| case.scene.is_gone(path))
}

/// Has a purge stop and disable a unit, and delete those of its files that no package owns.
pub(super) fn remove(case: &mut Case, unit: &Unit) {
    let scene = case.scene;
    let aliases = scene.units.iter().filter(|it| it.alias_of.as_ref() == Some(&unit.name));
    let drop_ins = scene.drop_ins.iter().filter(|it| it.unit == unit.name).map(|it| &it.path);
    let packaged = unit.files.first().is_some_and(|file| scene.package(file).is_some());
    let extras = aliases.flat_map(|alias| &alias.files).chain(drop_ins).filter(|_| !packaged);
    for file in unit.files.iter().chain(extras) {
        remove_file(case, file);
    }
    if unit.running || unit.enabled || !packaged {
        case.cleanup.stop.units.insert(unit.name.clone());
        case.cleanup.removal.units.insert(unit.name.clone());
    }
}

fn remove_file(case: &mut Case, file: &HostPath) {
    if case.obstacle(file).is_none() && !case.is_ours(file) {
        let removal = &mut case.cleanup.removal;
        removal.unit_files.insert(file.clone());
        removal.folders.extend(file.parent().filter(|it| it.as_str().ends_with(".service.d")));
    }
}

pub(super) fn judge(case: &mut Case) {
    pods(case);
    let mut units = foreign(case);
    // A timer goes with its service.
    units.sort_by_key(|unit| !unit.name.ends_with(".service"));
    for unit in units {
        if case.judged.insert(&unit.name) {
            judge_unit(case, unit);
        }
    }
    drop_ins(case);
    let scene = case.scene;
    for link in &scene.dangling {
        let name = file_name(link);
        if case.owner_of(name).is_some() || scene.package(link).is_some() {
            continue;
        }
        let message = format!("{link} enables {name}, which does not exist");
        let fix = "delete the link".to_owned();
        if name.contains("etcd") || name.contains("kube") || name == layout::unit_name(case.cluster)
        {
            remove_file(case, link);
            case.report((Code::UnitBroken, Severity::Warning), [link], message, Fate::Cleared(fix));
        } else {
            case.report((Code::UnitBroken, Severity::Note), [link], message, Fate::Kept(fix));
        }
    }
}

/// What the pods of a kubelet that works have named is in use, whether or not they run right now.
fn pods(case: &mut Case) {
    let scene = case.scene;
    let works = |unit: &Unit| unit.main_pid.is_some() || missing_program(case, unit).is_none();
    if !scene.units.iter().any(|unit| unit.name == KUBELET && works(unit))
        && !scene.processes.values().any(|it| it.supervisor == Supervisor::Kubelet)
    {
        return;
    }
    for (manifest, named) in &scene.pods {
        let who = format!("the static pod {}", file_name(manifest));
        case.uses(&who, named.iter().chain([manifest]));
        if file_name(manifest).contains("etcd") {
            case.an_etcd_stays = true;
            case.used_by_etcd.extend(named.iter().map(|path| (path.clone(), who.clone())));
        }
    }
}

fn judge_unit(case: &mut Case, unit: &Unit) {
    let (scene, name) = (case.scene, &unit.name);
    let clues = || unit.files.iter().chain(&unit.program).chain(&unit.named);
    if *name == layout::unit_name(case.cluster) {
        let message = format!("{name} is the unit of something other than etcd");
        let fate = Fate::Kept("set another etcd.service".into());
        case.report((Code::Leftover, Severity::Error), clues(), message, fate);
        return;
    }
    let service = name.strip_suffix(".timer").map(|stem| format!("{stem}.service"));
    let follows = service.filter(|service| case.cleanup.removal.units.contains(service));
    if !unit.mentions_etcd && name != KUBELET && follows.is_none() {
        return;
    }
    let listed =
        scene.listed.iter().find(|it| it.role == Role::Unit && unit.files.contains(&it.path));
    let missing = missing_program(case, unit).filter(|_| unit.main_pid.is_none());
    let (code, message) = match (missing, follows) {
        (Some(program), _) => {
            let enabled = if unit.enabled { " is enabled and" } else { "" };
            (Code::UnitBroken, format!("{name}{enabled} would start {program}, which is gone"))
        }
        (None, Some(service)) => (Code::Leftover, format!("{name} starts {service}, a leftover")),
        _ if listed.is_some_and(|it| super::files::layout_user(case, &it.path).is_none()) => {
            (Code::Leftover, format!("{name} looks after an etcd that is not ours"))
        }
        _ => {
            case.uses(name, &unit.named);
            if unit.mentions_etcd || name == KUBELET && case.purpose != super::Purpose::Staying {
                let what = if unit.mentions_etcd { "mentions etcd" } else { "is installed" };
                let fate =
                    Fate::Kept("none is needed, unless it served an etcd that is gone".into());
                case.report(
                    (Code::Leftover, Severity::Note),
                    clues(),
                    format!("{name} {what}"),
                    fate,
                );
            }
            return;
        }
    };
    let (message, fate) = match unit.files.first().and_then(|it| scene.package(it)).map(owned_by) {
        Some((why, fix)) => (format!("{message}; {why}"), Fate::Kept(fix)),
        None => {
            remove(case, unit);
            (message, Fate::Cleared(format!("disable {name} and delete its file")))
        }
    };
    case.report((code, Severity::Warning), clues(), message, fate);
}

fn drop_ins(case: &mut Case) {
    let (scene, our_unit) = (case.scene, layout::unit_name(case.cluster));
    let installed = case.owner_of(&our_unit).is_some() && case.purpose == super::Purpose::Staying;
    for drop_in in &scene.drop_ins {
        let (path, unit) = (&drop_in.path, &drop_in.unit);
        let exists = case.owner_of(unit).is_some() || scene.units.iter().any(|it| it.name == *unit);
        let (severity, message) = match *unit == our_unit {
            _ if case.is_ours(path) => continue,
            true if drop_in.sets_command => {
                (Severity::Error, format!("{path} replaces the command of our unit"))
            }
            // A drop-in is how an operator tunes our unit.
            true if installed => continue,
            true => (Severity::Warning, format!("{path} would apply to our unit")),
            false if case.cleanup.removal.unit_files.contains(path) => continue,
            false if !exists && unit.contains("etcd") => {
                (Severity::Warning, format!("{path} is a drop-in for {unit}, which is gone"))
            }
            false if drop_in.mentions_etcd && case.owner_of(unit).is_none() => {
                let fate =
                    Fate::Kept("none is needed, unless it served an etcd that is gone".into());
                case.report(
                    (Code::Leftover, Severity::Note),
                    [path],
                    format!("{path} mentions etcd"),
                    fate,
                );
                continue;
            }
            false => continue,
        };
        let (message, fate) = match case.obstacle(path) {
            Some((why, fix)) => (format!("{message}; {why}"), Fate::Kept(fix)),
            None => {
                remove_file(case, path);
                (message, Fate::Cleared("delete it and run `systemctl daemon-reload`".into()))
            }
        };
        case.report((Code::Leftover, severity), [path], message, fate);
    }
}

/// An entry is dead if it runs a program of etcd's that is gone, or that the purge deletes.
pub(super) fn judge_cron(case: &mut Case) {
    let scene = case.scene;
    for (table, text) in &scene.cron {
        if case.is_ours(table) {
            continue;
        }
        // The files in cron.daily and its like are scripts, in which a line is not an entry.
        let is_table =
            !table.as_str().starts_with("/etc/cron.") || table.as_str().starts_with("/etc/cron.d/");
        let editable = is_table
            && scene
                .paths
                .get(table)
                .is_some_and(|it| it.linked == Linked::No && it.package.is_none());
        let lines = (1..).zip(text.lines());
        let lines = lines.filter(|(_, it)| {
            !it.trim_start().starts_with('#') && it.to_lowercase().contains("etcd")
        });
        for (number, line) in lines.take(if is_table { usize::MAX } else { 1 }) {
            let words =
                line.split_whitespace().take_while(|word| !word.contains(['>', ';', '|', '&']));
            let mut paths = words.filter_map(|word| word.parse::<HostPath>().ok());
            let program = paths.find(|path| !["sh", "bash"].contains(&file_name(path)));
            let program =
                program.filter(|it| it.as_str().contains("bin/") || it.as_str().ends_with(".sh"));
            let dead =
                program.filter(|it| scene.is_gone(it) || case.cleanup.removal.files.contains(it));
            let fix = "delete the line".to_owned();
            let (severity, what, fate) = match &dead {
                Some(program) => {
                    let state = if scene.is_gone(program) { "which is gone" } else { "a leftover" };
                    let cleared =
                        editable && case.cleanup.disable(table, text, None, [(number, "")]);
                    let fate = if cleared { Fate::Cleared(fix) } else { Fate::Kept(fix) };
                    (Severity::Warning, format!("runs {program}, {state}"), fate)
                }
                None => {
                    let fate = Fate::Kept(format!("if it served an etcd that is gone, {fix}"));
                    (Severity::Note, "mentions etcd".to_owned(), fate)
                }
            };
            let place = format!("{table}:{number}");
            let message = format!("the cron entry at {place} {what}");
            case.report(
                (Code::Leftover, severity),
                [table].into_iter().chain(&dead),
                message,
                fate,
            )
            .path = Some(place);
        }
    }
}
