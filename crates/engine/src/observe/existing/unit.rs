//! What belongs to an old installation's unit, and so is set aside with it.

use itertools::Itertools;
use provision_inventory::HostPath;
use provision_plan::state::{ExistingFiles, ExistingService, Timer};

use crate::session::{Facts, property};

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

/// How the names of limits and priorities begin.
const TUNING: [&str; 8] = ["CPU", "BlockIO", "IO", "Limit", "Memory", "Nice", "OOM", "Tasks"];

/// The part of an existing service that systemd knows.
pub(super) fn interpret(
    facts: &Facts,
    unit: &str,
    program: &str,
    config_file: Option<HostPath>,
    alone: bool,
) -> ExistingService {
    let [shown, text, package] = facts.one("unit").unwrap_or_default();
    let paths = |kind| facts.all(kind).filter_map(|[path]| path.parse::<HostPath>().ok());
    let timers: Vec<_> = facts.all::<3>("timer").collect();
    let job = |timer: &str| timer.replace(".timer", ".service");
    let is_its_own =
        |name: &str| name == unit || timers.iter().any(|[timer, ..]| job(timer) == name);
    let is_shared = |path: &HostPath| {
        facts.all("neighbour").any(|[file, text]| {
            let mut words = text.split(|c: char| c.is_whitespace() || "=\"'".contains(c));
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
        && programs.iter().any(|path| path.as_str() == program && !is_shared(path));
    let programs = programs.into_iter().filter(|_| replaces_programs);
    let files = paths("file").chain(settings).chain(paths("timer-file")).chain(programs);

    let is_enabled = |shown| property(shown, "UnitFileState") == "enabled";
    let dependents = ["RequiredBy", "BoundBy", "ConsistsOf"].map(|name| property(shown, name));
    let dependents = dependents.into_iter().flat_map(str::split_whitespace);
    let [cron] = facts.one("cron").unwrap_or_default();
    ExistingService {
        existing_files: ExistingFiles {
            files: files.collect(),
            enabled: is_enabled(shown),
            timers: Vec::from_iter(timers.iter().map(|[name, shown, _]| Timer {
                name: (*name).to_owned(),
                enabled: is_enabled(shown),
                active: property(shown, "ActiveState") == "active",
            })),
            ..ExistingFiles::default()
        },
        package: (!package.is_empty()).then(|| package.to_owned()),
        directives: directives(text),
        dependents: dependents.filter(|dependent| !is_its_own(dependent)).map(Into::into).collect(),
        cron: cron.lines().map(Into::into).collect(),
        schedule: match timers.as_slice() {
            [[.., schedule]] if schedule.lines().count() == 1 => Some((*schedule).to_owned()),
            _ => None,
        },
        ..ExistingService::default()
    }
}

/// A directive may hold a password, so its value is told only if it is a limit or a priority.
fn directives(unit: &str) -> Vec<String> {
    // systemd skips a comment even between the parts of a continued line.
    let mut lines = unit.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let unit = lines.join("\n").replace("\\\n", " ");
    let (mut section, mut found) = ("", Vec::new());
    for line in unit.lines() {
        match line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            None if line.starts_with('[') => section = line,
            Some((name, _)) if section != "[Service]" || ORDINARY.contains(&name) => {}
            Some(("Environment", value)) => {
                let is_lost = |name: &&str| !name.starts_with("ETCD") && *name != "DAEMON_ARGS";
                found.extend(variables(value).filter(is_lost).map(|name| format!("${name}")));
            }
            Some((name, value)) if TUNING.iter().any(|kind| name.starts_with(kind)) => {
                found.push(format!("{name}={value}"));
            }
            Some((name, _)) if name.chars().all(|c| c.is_ascii_alphanumeric()) => {
                found.push(name.to_owned());
            }
            _ => {}
        }
    }
    found.dedup();
    found
}

/// The names that an `Environment=` sets.
fn variables(value: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut escaped) = (None, false);
    let words = value.split(move |character: char| {
        match (std::mem::take(&mut escaped), character, quote) {
            (false, '\\', _) => escaped = true,
            (false, '"' | '\'', None) => quote = Some(character),
            (false, _, Some(open)) if open == character => quote = None,
            (false, _, None) => return character.is_whitespace(),
            _ => {}
        }
        false
    });
    words.filter_map(|word| Some(word.trim_start_matches(['"', '\'']).split_once('=')?.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_a_unit_sets_is_named_without_its_secrets() {
        let unit = "[Unit]\nAfter=network.target\n[Service]\nType=notify\nNice=-20\n# CPUWeight=1\n\
                    ExecStart=/bin/etcd \\\n  --name=a\nExecStartPre=/bin/login secret\n\
                    Environment=\"TOKEN=secret\" ETCD_NAME=a\n[Install]\nAlias=etcd2.service\n";
        assert_eq!(super::directives(unit), ["Nice=-20", "ExecStartPre", "$TOKEN"]);

        let unit = "[Service]\nExecStartPre=/bin/login \\\n# why\n  --password=secret\n\
                    Environment=\"AUTH=Basic QWxh==\" A='x\\' SECRET=y' B=1\nStandardInputText=secret\n";
        assert_eq!(
            super::directives(unit),
            ["ExecStartPre", "$AUTH", "$A", "$B", "StandardInputText"]
        );
    }
}
