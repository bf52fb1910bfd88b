//! What others have left on a host.

/// One thing that `reset --purge` clears.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purge {}

impl Purge {
    pub fn details(&self) -> Vec<String> {
        match *self {}
    }

    pub fn is_disruptive(&self) -> bool {
        match *self {}
    }

    pub fn is_destructive(&self) -> bool {
        match *self {}
    }
}
