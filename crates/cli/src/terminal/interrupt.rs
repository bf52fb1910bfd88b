//! Ctrl-C and SIGTERM: at once while nothing is being changed, else after the running steps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::{Terminal, Text, Tone};

#[derive(Debug, Clone, Default)]
pub struct Interrupt(Arc<State>);

#[derive(Debug, Default)]
struct State {
    deferrals: AtomicUsize,
    /// Somebody awaits `requested`, and ends the run.
    handled: AtomicBool,
    requested: Arc<AtomicBool>,
    notice: Notify,
}

/// While it lives, an interrupt only raises a flag.
pub struct Deferral<'a>(&'a State);

impl Interrupt {
    pub fn listen(terminal: Arc<Terminal>) -> Self {
        let interrupt = Self::default();
        let (Ok(mut int), Ok(mut term)) =
            (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
        else {
            return interrupt;
        };
        let state = interrupt.0.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = int.recv() => {}, _ = term.recv() => {} }
                terminal.screen.release();
                let again = state.requested.swap(true, SeqCst);
                let changing = state.deferrals.load(SeqCst) > 0;
                if again || !(changing || state.handled.load(SeqCst)) {
                    terminal.screen.clear();
                    terminal.tell(Text::new().line([(Tone::Bad, "interrupted")]));
                    std::process::exit(1);
                }
                if changing {
                    terminal.warn(
                        "stopping after the steps that are running; interrupt again to leave now",
                    );
                }
                state.notice.notify_waiters();
            }
        });
        interrupt
    }

    pub fn defer(&self) -> Deferral<'_> {
        self.0.deferrals.fetch_add(1, SeqCst);
        Deferral(&self.0)
    }

    /// From here on, the caller ends the run after a first interrupt.
    pub fn adopt(&self) {
        self.0.handled.store(true, SeqCst);
    }

    pub fn was_requested(&self) -> bool {
        self.0.requested.load(SeqCst)
    }

    pub async fn requested(&self) {
        let notice = self.0.notice.notified();
        if !self.was_requested() {
            notice.await;
        }
    }
}

impl Deferral<'_> {
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.requested.clone()
    }
}

impl Drop for Deferral<'_> {
    fn drop(&mut self) {
        self.0.deferrals.fetch_sub(1, SeqCst);
    }
}
