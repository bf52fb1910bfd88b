//! What was observed, what the hosts have recorded, and what is wanted.

mod access;
mod code;
mod desired;
mod digest;
mod existing;
mod fact;
mod flags;
pub mod former;
mod ids;
mod inputs;
pub mod invocation;
pub mod layout;
mod observed;
mod problem;
mod record;
mod store;
pub mod stored;
pub mod timestamp;
mod words;

pub use self::{
    access::*, code::*, desired::*, digest::*, existing::*, fact::*, flags::*, ids::*, inputs::*,
    observed::*, problem::*, record::*, store::*, words::*,
};
