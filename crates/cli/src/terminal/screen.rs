//! stdout and stderr, which all clusters of a run share.

use std::io;
use std::io::Write;
use std::sync::{Mutex, OnceLock};

use console::Term;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget};

use super::relay::Message;
use super::{Text, locked, relay};

#[derive(Debug, Clone, Copy)]
pub(super) enum Stream {
    Out,
    Err,
}

pub(super) struct Screen {
    bars: MultiProgress,
    /// Whether stderr is a terminal, and so shows the bars.
    pub live: bool,
    /// Whether each step is also named by its id.
    pub verbose: bool,
    /// While somebody is answering a question, what is to be written afterwards.
    held: Mutex<Option<Vec<(Stream, String)>>>,
    pub unwritten: OnceLock<io::Error>,
}

impl Screen {
    pub fn new(verbose: bool) -> Self {
        let bars = MultiProgress::new();
        Self {
            live: !bars.is_hidden(),
            verbose,
            bars,
            held: Mutex::default(),
            unwritten: OnceLock::new(),
        }
    }

    /// Each text arrives in one piece.
    pub fn write(&self, stream: Stream, text: &str) {
        match &mut *locked(&self.held) {
            Some(held) => held.push((stream, text.to_owned())),
            None => self.emit(stream, text),
        }
    }

    pub fn tell(&self, text: &Text) {
        if relay::is_in_worker() {
            return relay::send(&Message::Tell(text.clone()));
        }
        self.write(Stream::Err, &text.render(&Term::stderr(), console::colors_enabled_stderr()));
    }

    /// An error is no reason to abandon a change halfway, so it waits for the end; a reader that
    /// has gone away is none.
    fn emit(&self, stream: Stream, text: &str) {
        self.bars.suspend(|| match stream {
            Stream::Err => drop(io::stderr().write_all(text.as_bytes())),
            Stream::Out => match io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    _ = self.unwritten.set(error)
                }
                _ => {}
            },
        });
    }

    pub fn add(&self, bar: ProgressBar) -> ProgressBar {
        self.bars.add(bar)
    }

    pub fn remove(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        self.bars.remove(bar);
    }

    /// Takes the bars away, until `release`.
    pub fn clear(&self) {
        let _ = self.bars.clear();
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
    }

    /// Keeps the screen still for a question, until `release`.
    pub fn hold(&self) {
        let mut held = locked(&self.held);
        held.get_or_insert_default();
        self.clear();
    }

    pub fn is_held(&self) -> bool {
        locked(&self.held).is_some()
    }

    pub fn release(&self) {
        let mut held = locked(&self.held);
        let Some(waiting) = held.take() else { return };
        waiting.iter().for_each(|(stream, text)| self.emit(*stream, text));
        self.bars.set_draw_target(ProgressDrawTarget::stderr());
    }
}
