//! Starts clusters in order, as far as the limit, a failure and an interrupt allow.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use provision_engine::Failure;
use provision_plan::state::Code;
use tokio::runtime::Handle;

use crate::commands;
use crate::commands::Command;
use crate::context::{Context, Results};
use crate::outcome::Outcome;
use crate::terminal::{locked, relay};

/// As much as the main thread has, where a single cluster runs.
const STACK: usize = 8 << 20;

pub struct Runner<'a> {
    pub command: &'a Command,
    pub parallel: usize,
    pub keep_going: bool,
}

impl Runner<'_> {
    /// How it went for those that were started, each under the key that it came with.
    ///
    /// They get threads, so that one which hashes, signs or waits for the disk holds up no other.
    pub fn run(
        &self,
        fleet: &Context,
        seats: &[(usize, Context)],
    ) -> Vec<(usize, Outcome, Results)> {
        let (runtime, tally) = (Handle::current(), fleet.terminal.tally(seats.len()));
        let (waiting, ended) = (Mutex::new(seats.iter().enumerate()), Mutex::new(Vec::new()));
        let failed = AtomicBool::new(false);
        let next = || {
            let (turn, slot) = locked(&waiting).next()?;
            // The first ones start together, however soon one of them fails.
            let may_start = turn < self.parallel || self.keep_going || !failed.load(SeqCst);
            (may_start && !fleet.interrupt.was_requested()).then_some(slot)
        };
        let work = || {
            while let Some((key, context)) = next() {
                let _span = tracing::info_span!("cluster", name = context.fleet_name()).entered();
                let outcome = runtime.block_on(self.attempt(context));
                if let Err(failure) = &outcome {
                    failed.store(true, SeqCst);
                    context.report(failure);
                }
                tally.count_one();
                locked(&ended).push((*key, outcome, context.take_results()));
            }
        };
        // A worker waits for no host, and must be at one file at a time to name it.
        let threads = if relay::is_in_worker() { 1 } else { self.parallel.min(seats.len()) };
        thread::scope(|scope| {
            for _ in 1..threads {
                let thread = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
                if let Err(cause) = thread {
                    fleet.terminal.warn(&format!("fewer run at a time than --parallel: {cause}"));
                    break;
                }
            }
            tokio::task::block_in_place(work);
        });
        std::mem::take(&mut locked(&ended))
    }

    async fn attempt(&self, context: &Context) -> Outcome {
        let mut command = Box::pin(commands::run(context, self.command));
        tokio::select! {
            outcome = &mut command => outcome,
            () = context.interrupt.requested() => match context.has_begun_changes() {
                // The executor stops by itself, after the steps that are running.
                true => command.await,
                false => Err(Failure::failed(Code::Interrupted, "interrupted", "run it again")),
            },
        }
    }
}
