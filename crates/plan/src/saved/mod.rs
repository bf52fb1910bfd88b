//! Plans as they are shown and saved, and whether a saved one is stale.

pub mod assumptions;
pub mod diffs;
pub mod document;
pub mod file;
pub mod rounds;
pub mod verdict;
