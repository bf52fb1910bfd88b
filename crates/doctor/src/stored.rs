//! Judges the backups in the store.

use provision_inventory::Retention;
use provision_plan::state::{Code, span};

use crate::{Finding, Severity};

const HOUR: i64 = 3600;
/// A follower stores something every few seconds, and a restart of it takes less than this.
pub const LONGEST_SILENCE: i64 = 120;

/// What the store has of the present cluster. The ages are in seconds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stored {
    pub snapshot_age: Option<i64>,
    pub follower: Option<Follower>,
    /// Why its newest state cannot be restored.
    pub broken: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Follower {
    pub age: i64,
    /// Why its last snapshot has failed.
    pub fault: Option<String>,
    /// Where its heartbeat is.
    pub url: String,
}

/// `stored` is an error, with its hint, where the store could not be read.
pub fn finding(stored: &Result<Stored, (String, String)>, retain: Retention) -> Option<Finding> {
    let error = |code, message: String, fix: &str| {
        Some(Finding::new(code, Severity::Error, None, message, fix))
    };
    let Stored { snapshot_age, follower, .. } = match stored {
        Ok(Stored { broken: Some(fault), .. }) => {
            return error(
                Code::BackupFailed,
                fault.clone(),
                "run `backup`, which stores a new snapshot to restore from",
            );
        }
        Ok(stored) => stored,
        Err((cause, hint)) => return error(Code::Store, cause.clone(), hint),
    };
    let mut ages = snapshot_age.iter().chain(follower.iter().map(|follower| &follower.age));
    if let Some(age) = ages.find(|age| **age < -LONGEST_SILENCE) {
        let message = format!(
            "the newest backup in the store is dated {} ahead, so its age is not known",
            span(-age)
        );
        return error(
            Code::BackupFailed,
            message,
            "put the clocks right, here and where backups are taken, and run `backup`",
        );
    }
    let longest = match follower {
        Some(Follower { age, url, .. }) if *age > LONGEST_SILENCE => {
            let fix = format!(
                "start `backup --follow` again, or read its log; if it has ended for good, delete {url}"
            );
            return error(
                Code::BackupOverdue,
                format!("no change has reached the store for {}", span(*age)),
                &fix,
            );
        }
        Some(Follower { fault: Some(fault), .. }) => {
            return error(
                Code::BackupFailed,
                format!("the follower's last snapshot failed: {fault}"),
                "run `backup`, which says more",
            );
        }
        Some(_) => HOUR,
        None if retain.hourly + retain.daily == 0 => 7 * 24 * HOUR,
        None => 24 * HOUR,
    };
    let message = match snapshot_age {
        None => "the store has no snapshot of this cluster".into(),
        Some(age) if *age > longest + HOUR => {
            format!("the newest snapshot in the store is {} old", span(*age))
        }
        Some(_) => return None,
    };
    error(
        Code::BackupOverdue,
        message,
        "run `backup`, and keep it running with --follow or from a timer",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_has_stopped_or_cannot_be_read_is_an_error() {
        let retain = Retention { hourly: 24, daily: 7, weekly: 4 };
        let code = |hours: Option<i64>, follower: Option<(i64, Option<&str>)>| {
            let follower = follower.map(|(age, fault)| Follower {
                age,
                fault: fault.map(Into::into),
                url: String::new(),
            });
            let stored =
                Stored { snapshot_age: hours.map(|hours| hours * HOUR), follower, broken: None };
            finding(&Ok(stored), retain).filter(Finding::is_error).map(|finding| finding.code)
        };
        assert_eq!([code(Some(25), None), code(Some(2), Some((120, None)))], [None; 2]);
        let late = [
            code(None, None),
            code(Some(26), None),
            code(Some(3), Some((5, None))),
            code(Some(0), Some((121, None))),
        ];
        assert_eq!(late, [Some(Code::BackupOverdue); 4]);
        assert_eq!(code(Some(0), Some((5, Some("no room")))), Some(Code::BackupFailed));
        assert_eq!(code(Some(0), Some((-HOUR, None))), Some(Code::BackupFailed));
        assert_eq!(finding(&Err(Default::default()), retain).unwrap().code, Code::Store);
    }
}
