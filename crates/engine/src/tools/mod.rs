//! What the commands for other programs need of hosts and files.

pub mod chart;
pub mod client;
pub mod download;
pub mod etcdctl;

pub use provision_ssh::quote as shell_word;
