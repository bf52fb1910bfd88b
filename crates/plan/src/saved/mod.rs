//! Plans as they are shown and saved, and whether a saved one is stale.

mod assumptions;
pub mod diffs;
mod document;
mod file;
pub mod rounds;
mod verdict;
mod wording;

pub use self::{assumptions::*, document::*, file::*, verdict::*};
