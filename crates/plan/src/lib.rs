//! Internal to etcdctl-provision, with no stable API: from what was seen and what is wanted to a
//! plan. Nothing here does I/O or reads a clock.
//!
//! Each folder uses only those before it: `state`, `step`, `safety`, `resources`, `planners`, `saved`.

pub mod planners;
pub mod resources;
pub mod safety;
pub mod saved;
pub mod state;
pub mod step;
