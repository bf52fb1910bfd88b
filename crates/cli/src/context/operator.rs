//! The terminal's side of the engine's workflows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use provision_doctor::Finding;
use provision_engine::workflow::change::{Report, Request, change};
use provision_engine::workflow::consent::Question;
use provision_engine::workflow::operator::{Operator, Options};
use provision_engine::{Access, Executed, Lock, clock};
use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::saved::PlanDocument;
use provision_plan::state::{count, timestamp};
use provision_plan::step::{ConfirmLevel, Plan};

use super::Context;
use crate::flags::{Changing, Format};
use crate::outcome::{Answer, Outcome};
use crate::render;
pub(crate) use crate::terminal::text::{Text, Tone};

impl Context {
    pub fn options(&self, flags: &Changing) -> Options {
        Options {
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

impl Operator for Context {
    fn access(&self, cluster: &Cluster, lock_timeout: Option<Duration>) -> Access {
        self.log.start(if self.slot.is_some() { "fleet" } else { cluster.name.as_str() });
        let lock = lock_timeout.map(|timeout| {
            let user = std::env::var("USER").unwrap_or_else(|_| "someone".into());
            let machine = gethostname::gethostname().to_string_lossy().into_owned();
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
        let result = run(deferral.flag()).await;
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
