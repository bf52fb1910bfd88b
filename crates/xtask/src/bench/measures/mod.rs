//! One file for each kind of figure.

pub mod checks;
pub mod faults;
pub mod fleet;
pub mod idle;
pub mod install;
pub mod memory;
pub mod restore;
pub mod stall;
pub mod store;
