//! What was observed, what the hosts have recorded, and what is wanted.

pub mod access;
pub mod code;
pub mod desired;
pub mod digest;
pub mod existing;
pub mod fact;
pub mod flags;
pub mod former;
pub mod ids;
pub mod inputs;
pub mod invocation;
pub mod layout;
pub mod observed;
pub mod problem;
pub mod record;
pub mod store;
pub mod stored;
pub mod timestamp;
pub mod words;
