//! The one owner of stdout, stderr and the keyboard.

mod interrupt;
mod log;
mod progress;
mod text;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use console::Term;
use provision_engine::{Event, Events, Failure, Prompter};
use provision_plan::step::Plan;
use serde::Serialize;

pub use interrupt::Interrupt;
pub use log::RunLog;
use progress::Progress;
pub use text::{Text, Tone};

pub struct Terminal {
    progress: Mutex<Progress>,
    noted: Mutex<BTreeSet<String>>,
    unwritten: OnceLock<io::Error>,
}

impl Terminal {
    pub fn new() -> Self {
        Self {
            progress: Progress::new().into(),
            noted: Mutex::default(),
            unwritten: OnceLock::new(),
        }
    }

    /// A result, on stdout.
    pub fn print(&self, text: &Text) {
        self.print_raw(&text.render(&Term::stdout(), console::colors_enabled()));
    }

    pub fn print_json(&self, document: &impl Serialize) {
        #[derive(Serialize)]
        struct Versioned<T> {
            format: u32,
            #[serde(flatten)]
            document: T,
        }
        match serde_json::to_string_pretty(&Versioned { format: 1, document }) {
            Ok(json) => self.print_raw(&(json + "\n")),
            Err(error) => self.warn(&format!("the result cannot be written as JSON: {error}")),
        }
    }

    /// For text that has been escaped for a format of its own. An error is no reason to abandon a
    /// change halfway, so it waits for the end; a reader that has gone away is none.
    pub fn print_raw(&self, text: &str) {
        self.progress().suspend(|| match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                _ = self.unwritten.set(error)
            }
            _ => {}
        });
    }

    /// Fails if a result did not reach stdout.
    pub fn confirm_output(&self) -> Result<(), Failure> {
        self.unwritten
            .get()
            .map_or(Ok(()), |error| Err(Failure::local("write to", "stdout".as_ref(), error)))
    }

    /// Anything that is not a result, on stderr.
    pub fn tell(&self, text: &Text) {
        self.progress().tell(text);
    }

    pub fn warn(&self, warning: &str) {
        tracing::warn!("{warning}");
        self.tell(Text::new().paragraph(0, Tone::Warning, "warning: ", warning));
    }

    pub fn events(self: &Arc<Self>) -> Events {
        let terminal = self.clone();
        Arc::new(move |event| match event {
            Event::Note(note) => terminal.note(note),
            // The time may be going into a password that somebody is typing.
            Event::Dialling(id)
                if io::stderr().is_terminal() && !ASKING.load(Ordering::Relaxed) =>
            {
                terminal.note(&format!("waiting for {id} to answer"));
            }
            event => terminal.progress().show(event),
        })
    }

    /// Each host behind a jump host has the same to say about it.
    fn note(&self, note: &str) {
        if self.noted.lock().unwrap_or_else(PoisonError::into_inner).insert(note.to_owned()) {
            tracing::info!("{note}");
            self.tell(Text::new().paragraph(0, Tone::Strong, "note: ", note));
        }
    }

    pub fn begin(&self, plan: &Plan) {
        self.progress().begin(plan);
    }

    /// Returns the steps that have finished since `begin`.
    pub fn end(&self) -> Vec<String> {
        self.noted.lock().unwrap_or_else(PoisonError::into_inner).clear();
        self.progress().end()
    }

    /// `None` where nobody is there to answer.
    pub fn prompter(&self) -> Option<Arc<dyn Prompter>> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| Arc::new(Keyboard) as _)
    }

    pub async fn ask(&self, question: String) -> Option<String> {
        let prompter = self.prompter()?;
        let answer = tokio::task::spawn_blocking(move || prompter.ask(&question, true));
        Some(answer.await.ok().flatten().unwrap_or_default())
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

static ASKING: AtomicBool = AtomicBool::new(false);

struct Keyboard;

impl Prompter for Keyboard {
    fn ask(&self, prompt: &str, echo: bool) -> Option<String> {
        let term = Term::stderr();
        term.write_str(&text::printable(prompt)).ok()?;
        ASKING.store(true, Ordering::Relaxed);
        let answer = if echo { io::stdin().lines().next() } else { Some(term.read_secure_line()) };
        ASKING.store(false, Ordering::Relaxed);
        answer?.ok()
    }
}
