//! Events as a live line per member on a terminal, and as plain lines elsewhere.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::Term;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use provision_engine::Event;
use provision_plan::step::{Plan, Step, StepId};

use super::text::{Text, Tone, printable};

/// How often a log hears of a step that is still at it.
const REMINDER: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    /// Hidden unless stderr is a terminal.
    screen: MultiProgress,
    bars: BTreeMap<String, ProgressBar>,
    last_told: BTreeMap<StepId, Instant>,
    download: Option<ProgressBar>,
    finished: Vec<String>,
}

fn lane(step: &Step) -> String {
    step.member.as_ref().map_or_else(|| "cluster".into(), ToString::to_string)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Progress {
    pub fn new() -> Self {
        let (bars, last_told) = (BTreeMap::new(), BTreeMap::new());
        Self { screen: MultiProgress::new(), bars, last_told, download: None, finished: Vec::new() }
    }

    pub fn suspend(&self, write: impl FnOnce()) {
        self.screen.suspend(write);
    }

    pub fn tell(&self, text: &Text) {
        let text = text.render(&Term::stderr(), console::colors_enabled_stderr());
        self.suspend(|| drop(io::stderr().write_all(text.as_bytes())));
    }

    pub fn begin(&mut self, plan: &Plan) {
        self.end_download();
        let mut totals = BTreeMap::<_, u64>::new();
        for step in &plan.steps {
            tracing::info!("planned {}: {} (after {:?})", step.id, step.reason, step.needs);
            *totals.entry((step.member.is_none(), lane(step))).or_default() += 1;
        }
        let width = totals.keys().map(|(_, name)| name.len()).max().unwrap_or(0);
        for ((_, name), total) in totals {
            let bar =
                self.screen.add(ProgressBar::new(total).with_prefix(format!("{name:width$}")));
            bar.set_style(
                style("{spinner:.green} {prefix:.bold} {pos:>2}/{len:2} {wide_msg}")
                    .tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏✓"),
            );
            if !self.screen.is_hidden() {
                bar.enable_steady_tick(Duration::from_millis(100));
            }
            self.bars.insert(name, bar);
        }
    }

    pub fn end(&mut self) -> Vec<String> {
        for bar in std::mem::take(&mut self.bars).into_values() {
            bar.finish_and_clear();
            self.screen.remove(&bar);
        }
        std::mem::take(&mut self.finished)
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Note(_) | Event::Dialling(_) => {}
            Event::Download { what, done, total } => self.show_download(what, done, total),
            Event::Started(step) => {
                tracing::info!("started {}", step.id);
                self.last_told.insert(step.id.clone(), Instant::now());
                self.caption(step, &step.reason);
            }
            Event::Progress(step, text) => {
                tracing::debug!("{}: {text}", step.id);
                self.caption(step, text);
                let told =
                    self.last_told.get_mut(&step.id).filter(|told| told.elapsed() > REMINDER);
                if let Some(told) = told.filter(|_| self.screen.is_hidden()) {
                    *told = Instant::now();
                    self.tell(
                        Text::new().line([(Tone::Faint, format!("wait {}: {text}", step.id))]),
                    );
                }
            }
            Event::Finished(step, took) => {
                self.finished.push(step.id.0.clone());
                self.conclude(step, Tone::Good, "done", took);
            }
            Event::Failed(step, took) => self.conclude(step, Tone::Bad, "fail", took),
        }
    }

    fn caption(&self, step: &Step, text: &str) {
        if let Some(bar) = self.bars.get(&lane(step)) {
            bar.set_message(printable(&format!("{}: {text}", step.action.name())));
        }
    }

    /// A terminal keeps a line only of the steps that an operator would look back for.
    fn conclude(&self, step: &Step, tone: Tone, word: &str, took: Duration) {
        tracing::info!("{word} {} in {took:.2?}", step.id);
        if let Some(bar) = self.bars.get(&lane(step)) {
            bar.inc(1);
            bar.set_message("");
            if bar.length() == Some(bar.position()) && tone == Tone::Good {
                bar.finish();
            }
        }
        if self.screen.is_hidden() || tone == Tone::Bad || step.action.is_disruptive() {
            let rest = format!(" {} ({:.1} s)", step.id, took.as_secs_f64());
            self.tell(Text::new().line([(tone, word), (Tone::Plain, &rest)]));
        }
    }

    fn show_download(&mut self, what: &str, done: u64, total: Option<u64>) {
        if self.download.is_none() {
            self.tell(Text::new().line([(Tone::Plain, format!("downloading {what}"))]));
            let bar = self.screen.add(total.map_or_else(ProgressBar::no_length, ProgressBar::new));
            self.download =
                Some(bar.with_style(style("{bar:30} {bytes} of {total_bytes}, {eta} left")));
        }
        if let Some(bar) = &self.download {
            bar.set_position(done);
        }
        if total == Some(done) {
            self.end_download();
        }
    }

    fn end_download(&mut self) {
        if let Some(bar) = self.download.take() {
            bar.finish_and_clear();
            self.screen.remove(&bar);
        }
    }
}
