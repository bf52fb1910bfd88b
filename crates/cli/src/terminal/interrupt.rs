//! Ctrl-C and SIGTERM: at once while nothing is being changed, else after the running steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::signal::unix::{SignalKind, signal};

use super::{Terminal, Text, Tone};

#[derive(Debug, Clone, Default)]
pub struct Interrupt {
    deferred: Arc<AtomicBool>,
    requested: Arc<AtomicBool>,
}

/// While it lives, an interrupt only raises a flag.
pub struct Deferral<'a>(&'a Interrupt);

impl Interrupt {
    pub fn listen(terminal: Arc<Terminal>) -> Self {
        let interrupt = Self::default();
        let (Ok(mut int), Ok(mut term)) =
            (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
        else {
            return interrupt;
        };
        let Self { deferred, requested } = interrupt.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = int.recv() => {}, _ = term.recv() => {} }
                if !deferred.load(SeqCst) || requested.swap(true, SeqCst) {
                    terminal.end();
                    terminal.tell(Text::new().line([(Tone::Bad, "interrupted")]));
                    std::process::exit(1);
                }
                terminal.warn(
                    "stopping after the steps that are running; interrupt again to leave now",
                );
            }
        });
        interrupt
    }

    pub fn defer(&self) -> Deferral<'_> {
        self.deferred.store(true, SeqCst);
        Deferral(self)
    }

    pub fn was_requested(&self) -> bool {
        self.requested.load(SeqCst)
    }
}

impl Deferral<'_> {
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.requested.clone()
    }
}

impl Drop for Deferral<'_> {
    fn drop(&mut self) {
        self.0.deferred.store(false, SeqCst);
    }
}
