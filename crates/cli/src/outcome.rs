//! How a command came out, and the exit code that says so.

use std::io;
use std::io::Write;

use provision_engine::{Failure, Kind};

/// How a command that did its work came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
}

pub type Outcome = Result<Answer, Failure>;

impl Answer {
    pub fn of(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// The gravest comes first, and is the one that a run over several clusters ends with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Failed,
    BadInput,
    Refused,
    No,
    Done,
}

impl Exit {
    pub fn of(outcome: &Outcome) -> Self {
        match outcome.as_ref().map_err(|failure| failure.kind) {
            Ok(Answer::Yes) => Self::Done,
            Ok(Answer::No) => Self::No,
            Err(Kind::Failed) => Self::Failed,
            Err(Kind::BadInput) => Self::BadInput,
            Err(Kind::Refused) => Self::Refused,
        }
    }

    pub fn from_code(code: i32) -> Option<Self> {
        let all = [Self::Failed, Self::BadInput, Self::Refused, Self::No, Self::Done];
        all.into_iter().find(|exit| i32::from(exit.code()) == code)
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::No => 3,
            Self::Refused => 4,
        }
    }
}

/// For output that is the command's whole work, so that a full disk is a failure.
pub(crate) fn deliver(bytes: &[u8]) -> Outcome {
    let mut stdout = io::stdout().lock();
    delivered(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader that has gone away has had all it wanted.
pub(crate) fn delivered(written: io::Result<()>) -> Outcome {
    match written {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::local("write to", "stdout".as_ref(), &cause))
        }
        _ => Ok(Answer::Yes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codes_rank_as_documented() {
        let mut all = [Exit::Done, Exit::No, Exit::BadInput, Exit::Refused, Exit::Failed];
        all.sort();
        assert_eq!(all.map(Exit::code), [1, 2, 4, 3, 0]);
    }
}
