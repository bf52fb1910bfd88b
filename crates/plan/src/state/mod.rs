//! What was observed, what the hosts have recorded, and what is wanted.

pub mod code;
pub mod desired;
pub mod existing;
pub mod fact;
pub mod flags;
pub mod former;
pub mod ids;
pub mod invocation;
pub mod layout;
pub mod observed;
pub mod record;
pub mod store;
pub mod stored;
