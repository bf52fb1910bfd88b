//! The only code that knows the member's systemd unit: start, stop, status and logs.

pub mod api;
pub mod control;
pub mod journal;
pub mod logs;
pub mod status;
