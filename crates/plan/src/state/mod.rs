//! What was observed, what the hosts have recorded, and what is wanted.

mod access;
mod agreement;
mod certificates;
mod code;
mod damage;
mod desired;
mod digest;
mod existing;
mod fact;
mod flags;
pub mod former;
mod history;
mod ids;
mod inputs;
pub mod invocation;
pub mod kubernetes;
pub mod layout;
mod ledger;
mod log;
mod maintenance;
mod observed;
mod problem;
mod record;
mod serials;
mod store;
pub mod stored;
pub mod timestamp;
mod words;

pub use self::{
    access::*, agreement::*, certificates::*, code::*, damage::*, desired::*, digest::*,
    existing::*, fact::*, flags::*, history::*, ids::*, inputs::*, ledger::*, log::*,
    maintenance::*, observed::*, problem::*, record::*, serials::*, store::*, words::*,
};
