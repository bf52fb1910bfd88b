//! Lines of shells' start-up files that no longer work, or that print.

mod calls;
#[cfg(test)]
mod tests;
mod words;

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::HostPath;
use provision_plan::state::{Code, OwnedResource};

use super::Purpose;
use super::context::{AuditContext, Remedy};
use super::facts::{AuditFacts, Linked, Printed, Startup, file_name};
use crate::Severity;
use calls::{Call, Dialect, Outline};

const BUILTINS: &str = ". : [ [[ alias bg bind break caller case cd command compgen complete compopt \
    continue declare dirs disown echo enable eval exit export false fc fg for getopts hash help \
    history jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return \
    select set shift shopt source suspend test times trap true type typeset ulimit umask unalias \
    unset wait";

/// A line with something wrong.
struct Flaw<'a> {
    file: &'a Startup,
    line: usize,
    what: String,
    severity: Severity,
    /// The statement to comment out, where that takes nothing else with it.
    statement: Option<Call>,
}

/// All of a host's start-up files, which define things for each other.
struct Shells<'a> {
    audit_facts: &'a AuditFacts,
    files: Vec<(&'a Startup, Outline)>,
    /// Files that the plan at hand deletes.
    going: BTreeSet<HostPath>,
    an_etcd_stays: bool,
    /// Something that we have not read may define functions, or add to `PATH`.
    opaque: bool,
}

pub(super) fn judge(context: &mut AuditContext) {
    let (audit_facts, mut going) = (context.audit_facts, BTreeSet::new());
    if matches!(context.purpose, Purpose::Purging { .. }) {
        going.clone_from(&context.cleanup.removal.files);
        let record =
            audit_facts.records.get(context.cluster.etcd.service.as_str()).into_iter().flatten();
        going.extend(record.flat_map(|record| &record.owned).filter_map(|owned| {
            match &owned.resource {
                OwnedResource::File { path, replaced: false } => Some(path.clone()),
                _ => None,
            }
        }));
    }
    let shells = Shells::new(audit_facts, going, context.an_etcd_stays);
    let mut flaws = shells.flaws();
    for printed in &audit_facts.printed {
        if let Some(line) = shells.trace(printed, &mut flaws) {
            let message = format!(
                "the shell of {} prints before every SSH command: {line:.100}",
                printed.account
            );
            let remedy =
                Remedy::Kept("find what prints that, and run it in interactive shells only".into());
            context.report((Code::ShellRc, Severity::Warning), None, message, remedy);
        }
    }
    for flaw in flaws {
        if !context.is_ours(&flaw.file.path) {
            report(context, flaw);
        }
    }
}

fn report(context: &mut AuditContext, Flaw { file, line, what, severity, statement }: Flaw) {
    let (audit_facts, path) = (context.audit_facts, &file.path);
    let mut message = format!("{path}:{line} {what}");
    if let Some(package) = audit_facts.package(path) {
        message += &format!("; the package {} owns the file", package.name());
    }
    let editable = audit_facts
        .paths
        .get(path)
        .is_some_and(|info| info.linked == Linked::No && info.package.is_none());
    let cleared = statement.filter(|_| editable).is_some_and(|call| {
        let (filler, checker) = match dialect(path) {
            Dialect::Bourne => (": ", "bash"),
            Dialect::Zsh => (": ", "zsh"),
            Dialect::Fish => ("", "fish"),
            Dialect::Csh => ("", "csh"),
        };
        let lines = call.lines.map(|line| (line, if call.in_block { filler } else { "" }));
        context.cleanup.disable(path, &file.text, Some(checker), lines)
    });
    let fix = match what.starts_with("prints") {
        true => "run it in interactive shells only".to_owned(),
        false => "delete the line".to_owned(),
    };
    let remedy = if cleared { Remedy::Cleared(fix) } else { Remedy::Kept(fix) };
    let marked =
        file.text.lines().nth(line.saturating_sub(1)).is_some_and(|text| text.contains("kubeasz"));
    let finding = context.report((Code::ShellRc, severity), [path], message, remedy);
    finding.path = Some(format!("{path}:{line}"));
    finding.origin = Some(if marked { "kubeasz" } else { "an edit by hand" }.into());
}

fn dialect(path: &HostPath) -> Dialect {
    let name = file_name(path);
    match name {
        _ if name.ends_with(".fish") => Dialect::Fish,
        _ if name.contains("csh") || name == ".login" => Dialect::Csh,
        _ if name.contains("zsh") || name.ends_with("zprofile") || name == ".zlogin" => {
            Dialect::Zsh
        }
        _ => Dialect::Bourne,
    }
}

/// The path that a word stands for, if that can be told without running anything.
fn resolve(file: &Startup, word: &str) -> Option<HostPath> {
    let rest = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
    let path = match rest {
        Some(rest) => format!("{}/{rest}", file.home.as_ref()?),
        None => word.to_owned(),
    };
    path.parse().ok().filter(|_| !path.contains(['$', '*', '?', '{']))
}

fn sourced(call: &Call) -> Option<&str> {
    match call.words.as_slice() {
        [name, file, ..] if name == "." || name == "source" => Some(file),
        _ => None,
    }
}

/// The variables that a call puts in the environment, with their values.
fn exports<'c>(file: &Startup, call: &'c Call) -> Vec<(&'c str, &'c str)> {
    let pair = |word: &'c String| word.split_once('=').unwrap_or((word, ""));
    let flagged = call.words.iter().any(|word| word.starts_with('-') && word.contains('x'));
    let mut operands = call.words.iter().skip(1).filter(|word| !word.starts_with('-'));
    let name = call.words.first().map(String::as_str);
    match name {
        None if file.path.as_str() == "/etc/environment" => {
            call.assignments.iter().map(pair).collect()
        }
        Some("export") => operands.map(pair).collect(),
        Some("declare" | "typeset") if flagged => operands.map(pair).collect(),
        Some("setenv" | "set") if flagged || name == Some("setenv") => {
            let name = operands.next().map(String::as_str);
            name.map(|name| (name, operands.next().map_or("", String::as_str)))
                .into_iter()
                .collect()
        }
        _ => Vec::new(),
    }
}

impl<'a> Shells<'a> {
    fn new(audit_facts: &'a AuditFacts, going: BTreeSet<HostPath>, an_etcd_stays: bool) -> Self {
        let unique: BTreeMap<_, _> =
            audit_facts.startup.iter().map(|file| (&file.path, file)).collect();
        let files = unique
            .into_values()
            .map(|file| (file, calls::outline(&file.text, dialect(&file.path))));
        let mut shells =
            Self { audit_facts, files: files.collect(), going, an_etcd_stays, opaque: false };
        let hides = |(file, outline): &(&Startup, Outline)| {
            outline.calls.iter().any(|call| shells.hides(file, call))
        };
        shells.opaque = shells.files.iter().any(hides);
        shells
    }

    fn hides(&self, file: &Startup, call: &Call) -> bool {
        // The system's own files loop over the folders that we read.
        let stock = file.path.parent().is_some_and(|folder| folder.as_str() == "/etc");
        let mut settings = call
            .assignments
            .iter()
            .chain(&call.words)
            .filter_map(|word| word.strip_prefix("PATH="));
        let is_known = |part: &str| {
            !part.contains('$') || part.contains("PATH") || resolve(file, part).is_some()
        };
        let line = file.text.lines().nth(call.lines.start().saturating_sub(1)).unwrap_or_default();
        let harmless =
            ["dircolors", "lesspipe", "completion"].iter().any(|sign| line.contains(sign));
        match sourced(call).map(|word| resolve(file, word)) {
            _ if harmless => false,
            Some(Some(path)) => {
                !self.audit_facts.is_gone(&path)
                    && self.files.iter().all(|outlined| outlined.0.path != path)
            }
            Some(None) => !stock,
            None if call.words.first().is_some_and(|word| word == "eval") => !stock,
            None => !stock && settings.any(|value| !value.split(':').all(is_known)),
        }
    }

    fn flaws(&self) -> Vec<Flaw<'a>> {
        let mut flaws: Vec<Flaw> = Vec::new();
        for (file, outline) in &self.files {
            for call in outline.calls.iter().filter(|call| !call.guarded) {
                let line = *call.lines.start();
                let broken = self.missing(file, call).map(|what| (what, true));
                let (what, severity, clear) = match broken.or_else(|| self.stale(file, call)) {
                    Some((what, clear)) => (what, Severity::Warning, clear),
                    None if self.greets(file, call) => (
                        "prints in a login shell that is not interactive".into(),
                        Severity::Note,
                        false,
                    ),
                    None => continue,
                };
                if !flaws.iter().any(|flaw| flaw.file.path == file.path && flaw.line == line) {
                    let statement = Some(call.clone()).filter(|call| clear && call.alone);
                    flaws.push(Flaw { file, line, what, severity, statement });
                }
            }
        }
        flaws
    }

    fn lost(&self, path: &HostPath) -> Option<&'static str> {
        let going = self.going.contains(path).then_some("which this plan removes");
        self.audit_facts.is_gone(path).then_some("which is gone").or(going)
    }

    fn missing(&self, file: &Startup, call: &Call) -> Option<String> {
        let packaged = self.audit_facts.package(&file.path).is_some();
        let name = call.words.first()?;
        let by_path = sourced(call).map(|word| ("reads", word)).unwrap_or(("runs", name));
        if let Some(path) = resolve(file, by_path.1) {
            let watched = self
                .audit_facts
                .watched_programs
                .iter()
                .any(|program| path.as_str().contains(program.as_str()));
            let how = self.lost(&path).filter(|_| watched || !packaged)?;
            return Some(format!("{} {path}, {how}", by_path.0));
        }
        let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
        let certain = plain
            && !(self.opaque || packaged || file.path.as_str() == "/etc/environment")
            && dialect(&file.path) == Dialect::Bourne
            && !file.path.as_str().contains("completion")
            && !BUILTINS.split(' ').any(|builtin| builtin == name);
        let defined = self.files.iter().any(|(_, outline)| outline.defined.contains(name));
        if defined || !(certain || self.audit_facts.watched_programs.contains(name)) {
            return None;
        }
        let places = self.audit_facts.programs.iter().filter(|(_, names)| names.contains(name));
        let reasons: Option<Vec<_>> = places.map(|(dir, _)| self.lost(&dir.join(name))).collect();
        Some(format!("runs {name}, {}", reasons?.first().unwrap_or(&"which is not installed")))
    }

    /// Also says whether the call does nothing else. Values may be passwords, and are not shown.
    fn stale(&self, file: &Startup, call: &Call) -> Option<(String, bool)> {
        let exports = exports(file, call);
        let stale = exports.iter().filter(|(name, value)| {
            let dead = resolve(file, value).is_some_and(|path| self.lost(&path).is_some());
            (name.starts_with("ETCD_") || name.starts_with("ETCDCTL_"))
                && (dead || !self.an_etcd_stays)
        });
        let names: Vec<_> = stale.map(|(name, _)| *name).collect();
        let what = format!("exports {}, which etcd's tools would obey", names.join(", "));
        (!names.is_empty()).then_some((what, names.len() == exports.len()))
    }

    /// Profiles may start agents and sessions, so they are read and never run.
    fn greets(&self, file: &Startup, call: &Call) -> bool {
        let is_profile = ["profile", "login"].iter().any(|word| file.path.as_str().contains(word));
        is_profile
            && call.audible
            && is_echo(call)
            && self.audit_facts.package(&file.path).is_none()
    }

    /// Adds the lines that printed. Returns the first of the output that none accounts for.
    fn trace<'p>(&self, printed: &'p Printed, flaws: &mut Vec<Flaw<'a>>) -> Option<&'p str> {
        let mut unexplained = None;
        for output in printed.text.lines().filter(|line| !line.trim().is_empty()) {
            let Some((file, outline, line)) = self.source_of(printed, output) else {
                let known = |flaw: &Flaw| {
                    let subject = flaw.what.split([' ', ',']).nth(1).unwrap_or_default();
                    flaw.severity == Severity::Warning && output.contains(subject)
                };
                unexplained = unexplained.or(Some(output).filter(|_| !flaws.iter().any(known)));
                continue;
            };
            let calls: Vec<_> =
                outline.calls.iter().filter(|call| call.lines.contains(&line)).collect();
            let line = calls.first().map_or(line, |call| *call.lines.start());
            let same = |flaw: &Flaw| flaw.file.path == file.path && flaw.line == line;
            flaws.retain(|flaw| !same(flaw) || flaw.severity == Severity::Warning);
            if flaws.iter().any(same) {
                continue;
            }
            // Any other command may be there for what it does besides printing.
            let idle =
                output.ends_with(": command not found") || calls.iter().all(|call| is_echo(call));
            flaws.push(Flaw {
                file,
                line,
                what: format!(
                    "prints before every SSH command, which corrupts copies: {output:.100}"
                ),
                severity: Severity::Warning,
                statement: calls
                    .first()
                    .filter(|call| idle && call.alone)
                    .map(|call| (*call).clone()),
            });
        }
        unexplained
    }

    /// By the place that an error names, else by the last command in the trace before the output.
    fn source_of(&self, printed: &Printed, output: &str) -> Option<(&'a Startup, &Outline, usize)> {
        let place = |text: &str| {
            self.files.iter().find_map(|(file, outline)| {
                let rest = text.strip_prefix(file.path.as_str())?.strip_prefix(':')?;
                let number = rest.trim_start_matches(" line ").split([':', '@']).next()?;
                Some((*file, outline, number.parse().ok()?))
            })
        };
        place(output).or_else(|| {
            let trace: Vec<_> = printed.trace.lines().collect();
            let position = trace.iter().position(|line| *line == output)?;
            trace.iter().take(position).rev().find_map(|line| place(line.strip_prefix("+@")?))
        })
    }
}

fn is_echo(call: &Call) -> bool {
    call.words.first().is_some_and(|name| name == "echo" || name == "printf")
}
