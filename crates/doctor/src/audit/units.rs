//! Units, drop-ins, enablement links, static pods and cron entries.

use provision_inventory::HostPath;
use provision_plan::state::{Code, layout};

use super::context::{AuditContext, Remedy, owned_by};
use super::facts::{Linked, Role, Supervisor, Unit, file_name};
use crate::Severity;

const KUBELET: &str = "kubelet.service";

pub(super) fn foreign<'a>(context: &AuditContext<'a>) -> Vec<&'a Unit> {
    let units = context.audit_facts.units.iter();
    units.filter(|unit| unit.alias_of.is_none() && context.owner_of(&unit.name).is_none()).collect()
}

pub(super) fn missing_program<'a>(context: &AuditContext, unit: &'a Unit) -> Option<&'a HostPath> {
    let etcd = unit.words.iter().filter(|word| word.as_str().ends_with("bin/etcd"));
    unit.program.iter().chain(etcd).find(|path| context.audit_facts.is_gone(path))
}

/// Has a purge stop and disable a unit, and delete those of its files that no package owns.
pub(super) fn remove(context: &mut AuditContext, unit: &Unit) {
    let audit_facts = context.audit_facts;
    let aliases =
        audit_facts.units.iter().filter(|alias| alias.alias_of.as_ref() == Some(&unit.name));
    let drop_ins = audit_facts
        .drop_ins
        .iter()
        .filter(|drop_in| drop_in.unit == unit.name)
        .map(|drop_in| &drop_in.path);
    let packaged = unit.files.first().is_some_and(|file| audit_facts.package(file).is_some());
    let extras = aliases.flat_map(|alias| &alias.files).chain(drop_ins).filter(|_| !packaged);
    for file in unit.files.iter().chain(extras) {
        remove_file(context, file);
    }
    if unit.running || unit.enabled || !packaged {
        context.cleanup.stop.units.insert(unit.name.clone());
        context.cleanup.removal.units.insert(unit.name.clone());
    }
}

fn remove_file(context: &mut AuditContext, file: &HostPath) {
    if context.obstacle(file).is_none() && !context.is_ours(file) {
        let removal = &mut context.cleanup.removal;
        removal.unit_files.insert(file.clone());
        removal
            .folders
            .extend(file.parent().filter(|folder| folder.as_str().ends_with(".service.d")));
    }
}

pub(super) fn judge(context: &mut AuditContext) {
    pods(context);
    let mut units = foreign(context);
    // A timer goes with its service.
    units.sort_by_key(|unit| !unit.name.ends_with(".service"));
    for unit in units {
        if context.judged.insert(&unit.name) {
            judge_unit(context, unit);
        }
    }
    drop_ins(context);
    let audit_facts = context.audit_facts;
    for link in &audit_facts.dangling {
        let name = file_name(link);
        if context.owner_of(name).is_some() || audit_facts.package(link).is_some() {
            continue;
        }
        let message = format!("{link} enables {name}, which does not exist");
        let fix = "delete the link".to_owned();
        if name.contains("etcd")
            || name.contains("kube")
            || name == layout::unit_name(context.cluster)
        {
            remove_file(context, link);
            context.report(
                (Code::UnitBroken, Severity::Warning),
                [link],
                message,
                Remedy::Cleared(fix),
            );
        } else {
            context.report((Code::UnitBroken, Severity::Note), [link], message, Remedy::Kept(fix));
        }
    }
}

/// What the pods of a kubelet that works have named is in use, whether or not they run right now.
fn pods(context: &mut AuditContext) {
    let audit_facts = context.audit_facts;
    let works = |unit: &Unit| unit.main_pid.is_some() || missing_program(context, unit).is_none();
    if !audit_facts.units.iter().any(|unit| unit.name == KUBELET && works(unit))
        && !audit_facts.processes.values().any(|process| process.supervisor == Supervisor::Kubelet)
    {
        return;
    }
    for (manifest, named) in &audit_facts.pods {
        let who = format!("the static pod {}", file_name(manifest));
        context.uses(&who, named.iter().chain([manifest]));
        if file_name(manifest).contains("etcd") {
            context.an_etcd_stays = true;
            context.used_by_etcd.extend(named.iter().map(|path| (path.clone(), who.clone())));
        }
    }
}

fn judge_unit(context: &mut AuditContext, unit: &Unit) {
    let (audit_facts, name) = (context.audit_facts, &unit.name);
    let clues = || unit.files.iter().chain(&unit.program).chain(&unit.named);
    if *name == layout::unit_name(context.cluster) {
        let message = format!("{name} is the unit of something other than etcd");
        let remedy = Remedy::Kept("set another etcd.service".into());
        context.report((Code::Leftover, Severity::Error), clues(), message, remedy);
        return;
    }
    let service = name.strip_suffix(".timer").map(|stem| format!("{stem}.service"));
    let follows = service.filter(|service| context.cleanup.removal.units.contains(service));
    if !unit.mentions_etcd && name != KUBELET && follows.is_none() {
        return;
    }
    let listed = audit_facts
        .listed
        .iter()
        .find(|leftover| leftover.role == Role::Unit && unit.files.contains(&leftover.path));
    let missing = missing_program(context, unit).filter(|_| unit.main_pid.is_none());
    let (code, message) = match (missing, follows) {
        (Some(program), _) => {
            let enabled = if unit.enabled { " is enabled and" } else { "" };
            (Code::UnitBroken, format!("{name}{enabled} would start {program}, which is gone"))
        }
        (None, Some(service)) => (Code::Leftover, format!("{name} starts {service}, a leftover")),
        _ if listed.is_some_and(|leftover| {
            super::files::layout_user(context, &leftover.path).is_none()
        }) =>
        {
            (Code::Leftover, format!("{name} looks after an etcd that is not ours"))
        }
        _ => {
            context.uses(name, &unit.named);
            if unit.mentions_etcd || name == KUBELET && context.purpose != super::Purpose::Staying {
                let what = if unit.mentions_etcd { "mentions etcd" } else { "is installed" };
                let remedy =
                    Remedy::Kept("none is needed, unless it served an etcd that is gone".into());
                context.report(
                    (Code::Leftover, Severity::Note),
                    clues(),
                    format!("{name} {what}"),
                    remedy,
                );
            }
            return;
        }
    };
    let (message, remedy) =
        match unit.files.first().and_then(|file| audit_facts.package(file)).map(owned_by) {
            Some((why, fix)) => (format!("{message}; {why}"), Remedy::Kept(fix)),
            None => {
                remove(context, unit);
                (message, Remedy::Cleared(format!("disable {name} and delete its file")))
            }
        };
    context.report((code, Severity::Warning), clues(), message, remedy);
}

fn drop_ins(context: &mut AuditContext) {
    let (audit_facts, our_unit) = (context.audit_facts, layout::unit_name(context.cluster));
    let installed =
        context.owner_of(&our_unit).is_some() && context.purpose == super::Purpose::Staying;
    for drop_in in &audit_facts.drop_ins {
        let (path, unit) = (&drop_in.path, &drop_in.unit);
        let exists = context.owner_of(unit).is_some()
            || audit_facts.units.iter().any(|known| known.name == *unit);
        let (severity, message) = match *unit == our_unit {
            _ if context.is_ours(path) => continue,
            true if drop_in.sets_command => {
                (Severity::Error, format!("{path} replaces the command of our unit"))
            }
            // A drop-in is how an operator tunes our unit.
            true if installed => continue,
            true => (Severity::Warning, format!("{path} would apply to our unit")),
            false if context.cleanup.removal.unit_files.contains(path) => continue,
            false if !exists && unit.contains("etcd") => {
                (Severity::Warning, format!("{path} is a drop-in for {unit}, which is gone"))
            }
            false if drop_in.mentions_etcd && context.owner_of(unit).is_none() => {
                let remedy =
                    Remedy::Kept("none is needed, unless it served an etcd that is gone".into());
                context.report(
                    (Code::Leftover, Severity::Note),
                    [path],
                    format!("{path} mentions etcd"),
                    remedy,
                );
                continue;
            }
            false => continue,
        };
        let (message, remedy) = match context.obstacle(path) {
            Some((why, fix)) => (format!("{message}; {why}"), Remedy::Kept(fix)),
            None => {
                remove_file(context, path);
                (message, Remedy::Cleared("delete it and run `systemctl daemon-reload`".into()))
            }
        };
        context.report((Code::Leftover, severity), [path], message, remedy);
    }
}

/// An entry is dead if it runs a program of etcd's that is gone, or that the purge deletes.
pub(super) fn judge_cron(context: &mut AuditContext) {
    let audit_facts = context.audit_facts;
    for (table, text) in &audit_facts.cron {
        if context.is_ours(table) {
            continue;
        }
        // The files in cron.daily and its like are scripts, in which a line is not an entry.
        let is_table =
            !table.as_str().starts_with("/etc/cron.") || table.as_str().starts_with("/etc/cron.d/");
        let editable = is_table
            && audit_facts
                .paths
                .get(table)
                .is_some_and(|info| info.linked == Linked::No && info.package.is_none());
        let lines = (1..).zip(text.lines());
        let lines = lines.filter(|(_, line)| {
            !line.trim_start().starts_with('#') && line.to_lowercase().contains("etcd")
        });
        for (number, line) in lines.take(if is_table { usize::MAX } else { 1 }) {
            let words =
                line.split_whitespace().take_while(|word| !word.contains(['>', ';', '|', '&']));
            let mut paths = words.filter_map(|word| word.parse::<HostPath>().ok());
            let program = paths.find(|path| !["sh", "bash"].contains(&file_name(path)));
            let program = program.filter(|program| {
                program.as_str().contains("bin/") || program.as_str().ends_with(".sh")
            });
            let dead = program.filter(|program| {
                audit_facts.is_gone(program) || context.cleanup.removal.files.contains(program)
            });
            let fix = "delete the line".to_owned();
            let (severity, what, remedy) = match &dead {
                Some(program) => {
                    let state =
                        if audit_facts.is_gone(program) { "which is gone" } else { "a leftover" };
                    let cleared =
                        editable && context.cleanup.disable(table, text, None, [(number, "")]);
                    let remedy = if cleared { Remedy::Cleared(fix) } else { Remedy::Kept(fix) };
                    (Severity::Warning, format!("runs {program}, {state}"), remedy)
                }
                None => {
                    let remedy = Remedy::Kept(format!("if it served an etcd that is gone, {fix}"));
                    (Severity::Note, "mentions etcd".to_owned(), remedy)
                }
            };
            let place = format!("{table}:{number}");
            let message = format!("the cron entry at {place} {what}");
            context
                .report(
                    (Code::Leftover, severity),
                    [table].into_iter().chain(&dead),
                    message,
                    remedy,
                )
                .path = Some(place);
        }
    }
}
