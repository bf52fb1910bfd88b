//! What looking for something came to.

/// A read that failed says nothing about what is there, so it is never taken for [`Fact::Absent`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fact<T> {
    Present(T),
    /// We looked, and there is none.
    Absent,
    /// With what was read, and why that failed.
    Unread(String),
}

impl<T> Fact<T> {
    /// For what is done only on positive evidence. `None` here is no evidence of absence.
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Unread(_) => None,
        }
    }

    pub fn is_present(&self) -> bool {
        self.present().is_some()
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn may_exist(&self) -> bool {
        !self.is_absent()
    }

    pub fn unread(&self) -> Option<&str> {
        match self {
            Self::Unread(cause) => Some(cause),
            Self::Present(_) | Self::Absent => None,
        }
    }
}
