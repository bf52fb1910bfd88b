//! A plan as people and scripts read it.

mod graph;
pub mod markdown;
mod outline;
pub mod text;

const NEEDS_CA_KEY: &str = "the CA, to sign certificates";
