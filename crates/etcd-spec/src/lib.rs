//! What each etcd version accepts: flags, upgrade paths and release names. Nothing here does I/O.
//!
//! This crate is internal to etcdctl-provision and has no stable API.

mod access;
mod arch;
mod defaults;
mod defects;
mod flags;
pub mod release;
mod settings;
mod text;
mod tool;
mod upgrade;
mod value;
mod version;

pub use access::{OLDEST_SAFE_PATRONI, renews_leases_by_token, takes_lists_of_peers};
pub use arch::Arch;
pub use defaults::{DEFAULTS_EDITION, default_settings, edition_of, effective_settings};
pub use defects::{Defect, Exposure, defects, end_of_life};
pub use flags::{is_reserved, is_setting};
pub use settings::{SettingError, overlay_settings, render_settings};
pub use text::{ParseError, nearest};
pub use tool::Tool;
pub use upgrade::{Transition, UnsafePath, transition};
pub use version::{Line, Version};
