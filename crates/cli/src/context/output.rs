//! Where a command's results go: to stdout, or in a fleet to the cluster's seat.

use provision_engine::Failure;
use provision_plan::saved::PlanDocument;
use serde::Serialize;
use serde_json::Value;

use super::{Context, FleetSlot};
use crate::flags::Format;
use crate::render;
use crate::terminal::{Text, Tone, locked};

#[derive(Debug, Default)]
pub struct Results {
    pub text: Text,
    pub document: Option<Value>,
    /// Only for Markdown, where they have to share a page.
    pub plans: Vec<PlanDocument>,
    pub summary: String,
    /// A plan with steps was handed to the executor.
    pub changing: bool,
}

impl Context {
    /// Writes a result to stdout in the chosen format. A JSON document gains its `format`.
    pub fn show(&self, document: &impl Serialize, text: impl FnOnce() -> Text) {
        match (self.format, &self.slot) {
            (Format::Json, None) => self.terminal.print_json(document),
            (Format::Json, Some(_)) => {
                self.keep(|results| results.document = serde_json::to_value(document).ok());
            }
            (Format::Text | Format::Markdown, _) => self.print(&text()),
        }
    }

    pub fn show_markdown(&self, plan: &PlanDocument) {
        match &self.slot {
            None => self
                .terminal
                .print_raw(&render::plan::markdown::page(plan, render::markdown::LIMIT)),
            Some(_) => self.keep(|results| results.plans.push(plan.clone())),
        }
    }

    /// A result for people, on stdout.
    pub fn print(&self, text: &Text) {
        match &self.slot {
            _ if text.is_empty() => {}
            None => self.terminal.print(text),
            Some(FleetSlot { at_once: true, cluster, .. }) => {
                self.terminal.print(&render::section(cluster.name.as_str(), text.clone()));
            }
            Some(_) => self.keep(|results| _ = results.text.append(text.clone())),
        }
    }

    /// The cluster's line in a fleet's summary. The last one counts.
    pub fn summarize(&self, summary: &str) {
        self.keep(|results| results.summary = summary.trim_end_matches('.').to_owned());
    }

    /// A result that is one sentence. In a fleet it is in the summary, and only there.
    pub fn conclude(&self, label: &str, sentence: &str) {
        self.summarize(sentence);
        self.print_unless_in_fleet(label, sentence);
    }

    pub fn print_unless_in_fleet(&self, label: &str, sentence: &str) {
        if self.slot.is_none() && self.format == Format::Text {
            self.print(Text::new().paragraph(0, Tone::Good, label, sentence));
        }
    }

    pub fn begin_changes(&self) {
        self.keep(|results| results.changing = true);
    }

    pub fn has_begun_changes(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| locked(&slot.results).changing)
    }

    pub fn take_results(&self) -> Results {
        let results = self.slot.as_ref().map(|slot| std::mem::take(&mut *locked(&slot.results)));
        results.unwrap_or_default()
    }

    fn keep(&self, note: impl FnOnce(&mut Results)) {
        if let Some(slot) = &self.slot {
            note(&mut locked(&slot.results));
        }
    }

    pub fn report(&self, failure: &Failure) {
        tracing::error!("{}: {failure}\n{}", failure.code, failure.evidence.join("\n"));
        let log = self.log.path();
        let cluster = self.fleet_name().map(|name| format!("{name}: ")).unwrap_or_default();
        let named = Failure { message: cluster + &failure.message, ..failure.clone() };
        self.terminal.tell(&render::failure::text(&named, log));
        if self.format == Format::Json {
            self.show(&render::failure::document(failure, log), Text::new);
        }
    }
}
