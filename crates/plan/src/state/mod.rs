//! What was observed, what the hosts have recorded, and what is wanted.

mod access;
mod agreement;
mod code;
mod damage;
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
mod log;
mod observed;
mod problem;
mod record;
mod store;
pub mod stored;
pub mod timestamp;
mod words;

pub use self::{
    access::*, agreement::*, code::*, damage::*, desired::*, digest::*, existing::*, fact::*,
    flags::*, ids::*, inputs::*, log::*, observed::*, problem::*, record::*, store::*, words::*,
};
