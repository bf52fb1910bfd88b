//! The real planners and the real quorum gate, run on the model.
#![allow(clippy::unwrap_used)]

mod adoption;
mod certificates;
mod check;
mod damage;
mod dice;
mod edits;
mod examples;
mod flaws;
mod gate;
mod hints;
mod history;
mod invariants;
mod offline;
mod operations;
mod pinned;
mod refusals;
mod routine;
mod run;
mod simulation;
mod watch;
