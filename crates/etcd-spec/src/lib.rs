//! What each etcd version accepts: flags, upgrade paths and release names. Nothing here does I/O.
//!
//! This crate is internal to etcdctl-provision and has no stable API.

mod arch;
mod defaults;
mod flags;
pub mod release;
mod settings;
mod text;
mod tool;
mod upgrade;
mod value;
mod version;

pub use arch::Arch;
pub use defaults::{DEFAULTS_EDITION, default_settings, edition_of, effective_settings};
pub use flags::{is_reserved, is_setting};
pub use settings::{SettingError, overlay_settings, render_settings};
pub use text::{ParseError, nearest};
pub use tool::Tool;
pub use upgrade::{Transition, UnsafePath, transition, version_risk};
pub use version::{Line, Version};
