//! Events as live lines on a terminal, and as plain lines elsewhere. A cluster has a live line for
//! each member, or a single one where it runs beside others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use provision_engine::Event;
use provision_files::printable;
use provision_plan::step::{Plan, Step, StepId};

use super::screen::Screen;
use super::text::{Text, Tone};

/// How often a log hears of a step that is still at it.
const REMINDER: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    screen: Arc<Screen>,
    /// Set where it runs beside others.
    cluster: Option<String>,
    bars: BTreeMap<String, ProgressBar>,
    last_told: BTreeMap<StepId, Instant>,
    download: Option<ProgressBar>,
}

/// How many clusters have ended, on a terminal, for as long as this lives.
pub struct Tally(Arc<Screen>, ProgressBar);

impl Tally {
    pub(super) fn new(screen: Arc<Screen>, clusters: usize) -> Self {
        let bar = spinner(&screen, clusters as u64, "{spinner:.green} {pos} of {len} clusters");
        Self(screen, bar)
    }

    pub fn count_one(&self) {
        self.1.inc(1);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.0.remove(&self.1);
    }
}

fn spinner(screen: &Screen, total: u64, template: &str) -> ProgressBar {
    let bar = screen.add(ProgressBar::new(total));
    bar.set_style(style(template).tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏✓"));
    if screen.live {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Progress {
    pub fn new(screen: Arc<Screen>, cluster: Option<String>) -> Self {
        let (bars, last_told) = (BTreeMap::new(), BTreeMap::new());
        Self { screen, cluster, bars, last_told, download: None }
    }

    fn lane(&self, step: &Step) -> String {
        let member = || step.member.as_ref().map(ToString::to_string);
        self.cluster.clone().or_else(member).unwrap_or_else(|| "cluster".into())
    }

    fn id(&self, step: &Step) -> String {
        match &self.cluster {
            Some(cluster) => format!("{cluster}/{}", step.id),
            None => step.id.to_string(),
        }
    }

    pub fn begin(&mut self, plan: &Plan) {
        self.end_download();
        let mut totals = BTreeMap::<_, u64>::new();
        for step in &plan.steps {
            tracing::info!("planned {}: {} (after {:?})", step.id, step.reason, step.needs);
            let last = step.member.is_none() && self.cluster.is_none();
            *totals.entry((last, self.lane(step))).or_default() += 1;
        }
        let width = totals.keys().map(|(_, name)| name.len()).max().unwrap_or(0);
        for ((_, name), total) in totals {
            let template = "{spinner:.green} {prefix:.bold} {pos:>2}/{len:2} {wide_msg}";
            let bar = spinner(&self.screen, total, template);
            bar.set_prefix(format!("{name:width$}"));
            self.bars.insert(name, bar);
        }
    }

    pub fn end(&mut self) {
        for bar in std::mem::take(&mut self.bars).into_values() {
            self.screen.remove(&bar);
        }
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Note(_) | Event::Warning(_) | Event::Dialling(_) => {}
            Event::Download { what, done, total } => self.show_download(what, done, total),
            Event::Started(step) => {
                tracing::info!("started {}", step.id);
                self.last_told.insert(step.id.clone(), Instant::now());
                self.caption(step, &step.reason.to_string());
            }
            Event::Progress(step, text) => {
                tracing::debug!("{}: {text}", step.id);
                self.caption(step, text);
                let told =
                    self.last_told.get_mut(&step.id).filter(|told| told.elapsed() > REMINDER);
                if let Some(told) = told.filter(|_| !self.screen.live) {
                    *told = Instant::now();
                    self.screen.tell(
                        Text::new()
                            .line([(Tone::Faint, format!("wait {}: {text}", self.id(step)))]),
                    );
                }
            }
            Event::Finished(step, took) => self.conclude(step, Tone::Good, "done", took),
            Event::Failed(step, took) => self.conclude(step, Tone::Bad, "fail", took),
        }
    }

    fn caption(&self, step: &Step, text: &str) {
        if let Some(bar) = self.bars.get(&self.lane(step)) {
            let member = step.member.as_ref().filter(|_| self.cluster.is_some());
            let member = member.map(|id| format!("{id}/")).unwrap_or_default();
            bar.set_message(printable(&format!("{member}{}: {text}", step.action.name())));
        }
    }

    /// A terminal keeps a line only of the steps that an operator would look back for.
    fn conclude(&self, step: &Step, tone: Tone, word: &str, took: Duration) {
        tracing::info!("{word} {} in {took:.2?}", step.id);
        if let Some(bar) = self.bars.get(&self.lane(step)) {
            bar.inc(1);
            let complete = bar.length() == Some(bar.position());
            // A cluster's line may be telling of another member by now.
            if complete || self.cluster.is_none() {
                bar.set_message("");
            }
            if complete && tone == Tone::Good {
                bar.finish();
            }
        }
        if !self.screen.live || tone == Tone::Bad || step.action.effects().takes_vote {
            let rest = format!(" {} ({:.1} s)", self.id(step), took.as_secs_f64());
            self.screen.tell(Text::new().line([(tone, word), (Tone::Plain, &rest)]));
        }
    }

    fn show_download(&mut self, what: &str, done: u64, total: Option<u64>) {
        if self.download.is_none() {
            let cluster = self.cluster.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
            self.screen
                .tell(Text::new().line([(Tone::Plain, format!("{cluster}downloading {what}"))]));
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
            self.screen.remove(&bar);
        }
    }
}
