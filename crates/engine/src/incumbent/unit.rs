//! What belongs to an old installation's unit, and so is set aside with it.

use provision_inventory::HostPath;
use provision_plan::adopt::facts::{Estate, Predecessor, Timer};

use super::Process;
use crate::script::{Facts, property};

/// Our unit has these too, or has no use for them.
const ORDINARY: [&str; 17] = [
    "EnvironmentFile",
    "ExecStart",
    "Group",
    "LimitNOFILE",
    "NotifyAccess",
    "PermissionsStartOnly",
    "Restart",
    "RestartSec",
    "StartLimitBurst",
    "StartLimitInterval",
    "SyslogIdentifier",
    "TimeoutSec",
    "TimeoutStartSec",
    "TimeoutStopSec",
    "Type",
    "User",
    "WorkingDirectory",
];

/// The part of a predecessor that systemd knows.
pub(super) fn interpret(
    facts: &Facts,
    unit: &str,
    process: &Process,
    config_file: Option<HostPath>,
    alone: bool,
) -> Predecessor {
    let [shown, text, package] = facts.one("unit").unwrap_or_default();
    let paths = |kind| facts.all(kind).filter_map(|[path]| path.parse::<HostPath>().ok());
    let timers: Vec<_> = facts.all::<3>("timer").collect();
    let job = |timer: &str| timer.replace(".timer", ".service");
    let is_its_own = |name: &str| name == unit || timers.iter().any(|[it, ..]| job(it) == name);
    let is_shared = |path: &HostPath| {
        facts.all("neighbour").any(|[file, text]| {
            let mut words = text.split(|it: char| it.is_whitespace() || "=\"'".contains(it));
            !file.split('/').any(|part| is_its_own(part.trim_end_matches(".d")))
                && words.any(|word| word.trim_start_matches('-') == path.as_str())
        })
    };

    // A file such as /etc/environment is not the unit's to take along.
    let settings = shown.lines().filter_map(|line| {
        let (name, value) = line.split_once('=')?;
        let path: HostPath = value.split(" (").next()?.parse().ok()?;
        (name.starts_with("EnvironmentFile") && path.as_str().contains("etcd")).then_some(path)
    });
    let settings = settings.chain(config_file).filter(|path| !is_shared(path));
    // Our links take the programs' place, for the default service.
    let programs: Vec<_> = paths("program").collect();
    let replaces_programs = alone
        && unit == "etcd.service"
        && programs.iter().any(|it| it.as_str() == process.program && !is_shared(it));
    let programs = programs.into_iter().filter(|_| replaces_programs);
    let files = paths("file").chain(settings).chain(paths("timer-file")).chain(programs);

    let is_enabled = |shown| property(shown, "UnitFileState") == "enabled";
    let dependents = ["RequiredBy", "BoundBy", "ConsistsOf"].map(|name| property(shown, name));
    let dependents = dependents.into_iter().flat_map(str::split_whitespace);
    let [cron] = facts.one("cron").unwrap_or_default();
    Predecessor {
        estate: Estate {
            files: files.collect(),
            enabled: is_enabled(shown),
            timers: Vec::from_iter(timers.iter().map(|[name, shown, _]| Timer {
                name: (*name).to_owned(),
                enabled: is_enabled(shown),
                active: property(shown, "ActiveState") == "active",
            })),
            runs_as: process.runs_as.to_owned(),
            ..Estate::default()
        },
        package: (!package.is_empty()).then(|| package.to_owned()),
        directives: directives(text),
        dependents: dependents.filter(|it| !is_its_own(it)).map(Into::into).collect(),
        cron: cron.lines().map(Into::into).collect(),
        schedule: match timers.as_slice() {
            [[.., schedule]] if schedule.lines().count() == 1 => Some((*schedule).to_owned()),
            _ => None,
        },
        ..Predecessor::default()
    }
}

/// A command or a variable may hold a password, so only its name is told.
fn directives(unit: &str) -> Vec<String> {
    let (unit, mut section, mut found) = (unit.replace("\\\n", " "), "", Vec::new());
    for line in unit.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        match line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            None if line.starts_with('[') => section = line,
            Some((name, _)) if section != "[Service]" || ORDINARY.contains(&name) => {}
            Some(("Environment", value)) => {
                let names = value.split_whitespace().filter_map(|it| it.split_once('='));
                let names = names.map(|(name, _)| name.trim_start_matches(['"', '\'']));
                let is_lost = |name: &&str| {
                    name.starts_with(|first: char| first.is_ascii_uppercase())
                        && !name.starts_with("ETCD")
                        && *name != "DAEMON_ARGS"
                };
                found.extend(names.filter(is_lost).map(|name| format!("${name}")));
            }
            Some((name, _)) if name.starts_with("Exec") || name.contains("Credential") => {
                found.push(name.to_owned());
            }
            Some((name, value)) => found.push(format!("{name}={value}")),
            None => {}
        }
    }
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_a_unit_sets_is_named_without_its_secrets() {
        let unit = "[Unit]\nAfter=network.target\n[Service]\nType=notify\nNice=-20\n# CPUWeight=1\n\
                    ExecStart=/bin/etcd \\\n  --name=a\nExecStartPre=/bin/login secret\n\
                    Environment=\"TOKEN=secret\" ETCD_NAME=a\n[Install]\nAlias=etcd2.service\n";
        assert_eq!(super::directives(unit), ["Nice=-20", "ExecStartPre", "$TOKEN"]);
    }
}
