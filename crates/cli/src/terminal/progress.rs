//! Events as sentences, and on a terminal as live lines below them. A cluster has a live line for
//! each member, or a single one where it runs beside others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use provision_engine::Event;
use provision_files::printable;
use provision_plan::step::{Plan, Step};

use super::screen::Screen;
use super::story::Story;
use super::text::{Text, Tone};

pub(super) struct Progress {
    screen: Arc<Screen>,
    /// Set where it runs beside others.
    cluster: Option<String>,
    bars: BTreeMap<String, ProgressBar>,
    story: Story,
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
        Self { screen, cluster, bars: BTreeMap::new(), story: Story::default(), download: None }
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
        self.story = Story::of(plan);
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
        self.story.end().iter().for_each(|sentence| self.say(Tone::Plain, sentence));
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
                self.story.start(step, Instant::now());
                self.caption(step, None);
            }
            Event::Progress(step, text) => {
                tracing::debug!("{}: {text}", step.id);
                self.story.update(step, text);
                self.caption(step, Some(text));
            }
            Event::Finished(step, took) => {
                self.conclude(step, Tone::Good, "done", took);
                self.story.finish(step).inspect(|sentence| self.say(Tone::Plain, sentence));
            }
            Event::Failed(step, took) => {
                self.conclude(step, Tone::Bad, "fail", took);
                let sentence = self.story.fail(step);
                self.say(Tone::Bad, &sentence);
            }
        }
    }

    /// On a terminal the live lines show that a step is still at work.
    pub fn remind(&mut self) {
        if !self.screen.live {
            let reminders = self.story.reminders(Instant::now());
            reminders.iter().for_each(|sentence| self.say(Tone::Faint, sentence));
        }
    }

    fn say(&self, tone: Tone, sentence: &str) {
        let cluster = self.cluster.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        self.screen.tell(Text::new().sentence(&cluster, tone, sentence));
    }

    fn caption(&self, step: &Step, detail: Option<&str>) {
        if let Some(bar) = self.bars.get(&self.lane(step)) {
            let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
            bar.set_message(printable(&(step.narration().doing + &detail)));
        }
    }

    fn conclude(&self, step: &Step, tone: Tone, word: &str, took: Duration) {
        tracing::info!("{word} {} in {took:.2?}", step.id);
        if let Some(bar) = self.bars.get(&self.lane(step)) {
            bar.inc(1);
            let complete = bar.length() == Some(bar.position());
            // A cluster's line may be telling of another member by now.
            if complete || self.cluster.is_none() {
                bar.set_message(if complete { "" } else { "waiting" });
            }
            if complete && tone == Tone::Good {
                bar.finish();
            }
        }
        if self.screen.verbose {
            let rest = format!(" {} ({:.1} s)", self.id(step), took.as_secs_f64());
            self.screen.tell(Text::new().line([(tone, word), (Tone::Plain, &rest)]));
        }
    }

    fn show_download(&mut self, what: &str, done: u64, total: Option<u64>) {
        if self.download.is_none() {
            self.say(Tone::Plain, &format!("Downloading {what}."));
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
