//! The one owner of stdout, stderr and the keyboard.

mod interrupt;
mod keyboard;
mod log;
mod progress;
pub mod relay;
mod screen;
mod story;
pub(crate) mod text;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use console::Term;
use provision_engine::{Event, Events, Failure, Prompter};
use provision_plan::step::Plan;
use serde::Serialize;

pub use interrupt::Interrupt;
use keyboard::Keyboard;
pub use log::RunLog;
use progress::{Progress, Tally};
use relay::Message;
use screen::{Screen, Stream};
pub use text::{Text, Tone};

pub struct Terminal {
    screen: Arc<Screen>,
    keyboard: Arc<Keyboard>,
    /// Where several clusters run side by side, the one that this speaks for.
    cluster: Option<String>,
    progress: Mutex<Progress>,
    noted: Mutex<BTreeSet<String>>,
}

/// A JSON document as scripts get it.
#[derive(Serialize)]
pub struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    document: T,
}

impl<T> Versioned<T> {
    pub fn new(document: T) -> Self {
        Self { format: 1, document }
    }
}

impl Terminal {
    pub fn new(verbose: bool) -> Self {
        let screen = Arc::new(Screen::new(verbose));
        Self::on(screen.clone(), Keyboard::new(screen), None)
    }

    /// The same screen and keyboard, with `cluster` named in every remark.
    pub fn speaking_for(&self, cluster: &str) -> Self {
        Self::on(self.screen.clone(), self.keyboard.share(), Some(cluster.to_owned()))
    }

    fn on(screen: Arc<Screen>, keyboard: Keyboard, cluster: Option<String>) -> Self {
        let progress = Progress::new(screen.clone(), cluster.clone()).into();
        Self { screen, keyboard: keyboard.into(), cluster, progress, noted: Mutex::default() }
    }

    /// A result, on stdout.
    pub fn print(&self, text: &Text) {
        self.print_raw(&text.render(&Term::stdout(), console::colors_enabled()));
    }

    pub fn print_json(&self, document: &impl Serialize) {
        match serde_json::to_string_pretty(&Versioned::new(document)) {
            Ok(json) => self.print_raw(&(json + "\n")),
            Err(error) => self.warn(&format!("the result cannot be written as JSON: {error}")),
        }
    }

    /// For text that has been escaped for a format of its own.
    pub fn print_raw(&self, text: &str) {
        match relay::is_in_worker() {
            true => relay::send(&Message::Print(text.to_owned())),
            false => self.screen.write(Stream::Out, text),
        }
    }

    /// Whether results appear among the remarks, and not in a file or a pipe.
    pub fn shows_results(&self) -> bool {
        io::stdout().is_terminal() && relay::stderr_is_terminal()
    }

    /// Fails if a result did not reach stdout.
    pub fn confirm_output(&self) -> Result<(), Failure> {
        let unwritten = self.screen.unwritten.get();
        unwritten.map_or(Ok(()), |error| Err(Failure::local("write to", "stdout".as_ref(), error)))
    }

    /// Anything that is not a result, on stderr.
    pub fn tell(&self, text: &Text) {
        self.screen.tell(text);
    }

    pub fn warn(&self, warning: &str) {
        tracing::warn!("{warning}");
        self.remark(Tone::Warning, "warning: ", warning);
    }

    /// Once only, as each host behind a jump host has the same to say about it.
    pub fn note(&self, note: &str) {
        if locked(&self.noted).insert(note.to_owned()) {
            tracing::info!("{note}");
            self.remark(Tone::Strong, "note: ", note);
        }
    }

    fn remark(&self, tone: Tone, label: &str, body: &str) {
        let cluster = self.cluster.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        self.tell(Text::new().paragraph(0, tone, label, &(cluster + body)));
    }

    pub fn events(self: &Arc<Self>) -> Events {
        let terminal = self.clone();
        Arc::new(move |event| match event {
            Event::Note(note) => terminal.note(note),
            Event::Warning(warning) => terminal.warn(warning),
            // The time may be going into a password that somebody is typing.
            Event::Dialling(id) if io::stderr().is_terminal() && !terminal.screen.is_held() => {
                terminal.note(&format!("waiting for {id} to answer"));
            }
            event => locked(&terminal.progress).show(event),
        })
    }

    pub fn begin(&self, plan: &Plan) {
        locked(&self.progress).begin(plan);
    }

    /// Tells of long steps for as long as it is polled. Not every step reports by itself.
    pub async fn keep_reminding(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            locked(&self.progress).remind();
        }
    }

    pub fn end(&self) {
        locked(&self.noted).clear();
        locked(&self.progress).end();
    }

    pub fn tally(&self, clusters: usize) -> Tally {
        Tally::new(self.screen.clone(), clusters)
    }

    /// `None` where nobody is there to answer.
    pub fn prompter(&self) -> Option<Arc<dyn Prompter>> {
        is_attended().then(|| self.keyboard.clone() as _)
    }

    /// `None` where nobody is there to answer.
    pub async fn ask(&self, preface: Text, question: String) -> Option<String> {
        let keyboard = is_attended().then(|| self.keyboard.clone())?;
        let answer = tokio::task::spawn_blocking(move || keyboard.confirm(&preface, &question));
        Some(answer.await.ok().flatten().unwrap_or_default())
    }
}

fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// What a panic has left behind these locks is still fit to show.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
