//! The terminal's side of the engine's workflows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use itertools::Itertools;
use provision_doctor::Finding;
use provision_engine::controller::author::author;
use provision_engine::workflow::change::{Report, Request, change};
use provision_engine::workflow::consent::Question;
use provision_engine::workflow::operator::{Operator, Options};
use provision_engine::{Access, Executed, Lock, clock, shell_word};
use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::saved::PlanDocument;
use provision_plan::state::{Author, count, timestamp};
use provision_plan::step::{ConfirmLevel, Plan};

use super::Context;
use crate::flags::{Changing, Format};
use crate::outcome::{Answer, Outcome};
use crate::render;
pub(crate) use crate::terminal::text::{Text, Tone};

impl Context {
    pub fn options(&self, flags: &Changing) -> Options {
        Options {
            command: command_line(
                std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()),
            ),
            boot_timeout: Duration::ZERO,
            dry_run: flags.dry_run,
            yes: flags.yes,
            allow: flags.allow.clone(),
            overrides: flags.planning.overrides(),
            lock_timeout: flags.lock_timeout,
            health_timeout: flags.health_timeout,
            backup_dir: self.backup_folder(flags.backup_dir.as_deref()),
        }
    }

    /// A whole changing command.
    pub async fn change(&self, operation: Operation, flags: &Changing) -> Outcome {
        self.fulfil(Request::Operation(operation), self.options(flags)).await
    }

    pub async fn fulfil(&self, request: Request, options: Options) -> Outcome {
        let report: Report = change(self, &self.load()?, request, options).await?;
        self.show(&report, Text::new);
        Ok(Answer::of(!report.has_lost_writes()))
    }
}

/// For the history. What `--run` is given may hold a secret anywhere, so only its program is kept.
fn command_line(arguments: impl Iterator<Item = String>) -> String {
    let is_plain =
        |word: &str, others: &str| word.chars().all(|c| c.is_alphanumeric() || others.contains(c));
    let program = |command: &str| {
        let mut words = command.split_whitespace();
        match (words.next().filter(|first| is_plain(first, "_./+-")), words.next()) {
            (Some(first), None) => first.to_owned(),
            (Some(first), Some(_)) => format!("{first} …"),
            (None, _) => "…".to_owned(),
        }
    };
    let mut follows_run = false;
    let words = arguments.map(|word| match std::mem::replace(&mut follows_run, word == "--run") {
        true => program(&word),
        false => word
            .strip_prefix("--run=")
            .map(|rest| format!("--run={}", program(rest)))
            .unwrap_or(word),
    });
    words.map(|word| if is_plain(&word, "_./+-=:,@") { word } else { shell_word(&word) }).join(" ")
}

impl Operator for Context {
    fn access(&self, cluster: &Cluster, lock_timeout: Option<Duration>) -> Access {
        self.log.start(if self.slot.is_some() { "fleet" } else { cluster.name.as_str() });
        let lock = lock_timeout.map(|timeout| {
            let Author { user, machine, .. } = author(String::new());
            let (pid, since) = (std::process::id(), timestamp::rfc3339(clock::now()));
            // Two clusters of a fleet may reach one host by two addresses, and are then two holders.
            let which = self.fleet_name().map(|name| format!(" for {name}")).unwrap_or_default();
            Lock { holder: format!("{user}@{machine}{which} (pid {pid}, since {since})"), timeout }
        });
        Access { lock, prompter: self.terminal.prompter(), events: self.terminal.events() }
    }

    fn show_leftovers(&self, findings: &[Finding]) {
        if self.format != Format::Json && !findings.is_empty() {
            self.print(render::findings::text(findings).blank());
        }
    }

    /// JSON has room for one document only, which is the command's result.
    fn show_plan(&self, plan: &PlanDocument) {
        self.summarize(&plan.summary());
        match self.format {
            Format::Markdown => self.show_markdown(plan),
            Format::Json => {}
            // Among several clusters, the summary says as much.
            Format::Text if plan.is_blank() && self.slot.is_some() => {}
            Format::Text => self.print(&render::plan::text::page(plan)),
        }
    }

    async fn confirm(&self, question: &Question<'_>) -> Option<String> {
        let (name, mut preface) = (&question.cluster.name, Text::new());
        // The plan is not on the screen if stdout is not text, or if other clusters have written since.
        if self.slot.is_some() || self.format != Format::Text {
            for (consent, why) in question.reasons() {
                preface.paragraph(
                    0,
                    Tone::Warning,
                    &format!("{name} needs consent ({consent}): "),
                    why,
                );
            }
        }
        if let Some(dilemma) = question.dilemma {
            dilemma.histories.iter().for_each(|line| _ = preface.line([(Tone::Plain, line)]));
            preface.paragraph(0, Tone::Plain, "", &dilemma.choices);
        }
        let prompt = match question.confirm_level {
            ConfirmLevel::Yes => {
                format!("Allow {} for {name}? Type yes to go on: ", question.names(" and "))
            }
            ConfirmLevel::ClusterName => format!("Type the cluster's name, {name}, to go on: "),
        };
        self.terminal.ask(preface, prompt).await
    }

    async fn follow<T>(&self, plan: &Plan, run: impl AsyncFnOnce(Arc<AtomicBool>) -> T) -> T {
        let deferral = self.interrupt.defer();
        if !plan.steps.is_empty() {
            self.begin_changes();
        }
        self.terminal.begin(plan);
        let result = tokio::select! {
            result = run(deferral.flag()) => result,
            never = self.terminal.keep_reminding() => match never {},
        };
        self.terminal.end();
        result
    }

    fn show_done(&self, executed: &Executed, took: Duration, state: Option<String>) {
        if self.format == Format::Text || self.slot.is_some() {
            self.print(&render::measurements::text(&executed.measurements));
            let (steps, state) =
                (count(executed.ran.len(), "step"), state.map(|state| format!("; {state}")));
            self.conclude(
                "Done: ",
                &format!("{steps} in {:.1} s{}.", took.as_secs_f64(), state.unwrap_or_default()),
            );
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.was_requested()
    }
}

#[test]
fn the_history_gets_only_the_program_of_a_command_that_is_run_on_hosts() {
    let line = |words: &[&str]| command_line(words.iter().map(ToString::to_string));
    assert_eq!(line(&["restore", "--at", "1h ago"]), "restore --at '1h ago'");
    assert_eq!(line(&["--run", "curl -u a:b", "etcd1"]), "--run 'curl …' etcd1");
    assert_eq!(line(&["--run=KEY=b ./patch"]), "'--run=…'");
    assert_eq!(line(&["--run", "/opt/patch"]), "--run /opt/patch");
}
