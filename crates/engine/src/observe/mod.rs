//! Looks at one host, in one round trip to its shell.

mod certificates;
mod host;
mod script;
mod system;

pub(crate) use certificates::{authorities, leaf};
pub(crate) use host::interpret;
pub(crate) use script::{script, sysctl_path};
