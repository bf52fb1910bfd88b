//! The `backup` section.

use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;

use super::Reader;
use super::data_dir::DataDir;
use crate::input::{Field, Optional, Scalar};
use crate::name::is_made_of;
use crate::{Backup, Cluster, Error, HostPath};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BackupSyntax {
    /// When each member saves a snapshot: a systemd OnCalendar value, such as daily.
    schedule: Field<Schedule>,
    /// How many snapshots each member keeps. Default: 7.
    #[serde(default)]
    keep: Optional<NonZeroU32>,
    /// Where on the host. Default: `/var/backups/<service>`.
    #[serde(default)]
    dir: Optional<DataDir>,
    /// A command to run on the host, as root, with each new snapshot's path as its last argument.
    #[serde(default)]
    after: Optional<String>,
}

struct Schedule(String);

impl Reader<'_> {
    pub(super) fn backup(
        &self,
        written: &BackupSyntax,
        cluster: &Cluster,
    ) -> Result<Backup, Error> {
        let document = self.document;
        let default = || HostPath::root().join("var/backups").join(cluster.etcd.service.as_str());
        let dir = document.optional(&written.dir)?.map_or_else(default, |dir| dir.0);
        let data = cluster
            .members
            .iter()
            .flat_map(|member| [&member.data_dir].into_iter().chain(&member.wal_dir));
        if let Some(data) =
            data.into_iter().find(|data| dir.starts_with(data) || data.starts_with(&dir))
        {
            let at = written.dir.0.as_ref().map_or(&written.schedule.at, |dir| &dir.at);
            let cause = format!("snapshots in {dir} would share a folder with the data in {data}");
            return Err(document.error(at, cause, "set `backup.dir` to a folder apart from it"));
        }
        Ok(Backup {
            schedule: document.get(&written.schedule)?.0,
            keep: document.optional(&written.keep)?.map_or(7, NonZeroU32::get),
            after: document
                .optional(&written.after)?
                .map(|command| command.trim().to_owned())
                .filter(|command| !command.is_empty()),
            dir,
        })
    }
}

impl Scalar for Schedule {
    const WHAT: &str = "a systemd calendar event";
    const HINT: &str = "write hourly, daily or weekly, or a time such as `*-*-* 03:00`; \
                        `systemd-analyze calendar` tries one out";

    /// The words have to be of the right kinds. systemd, on the host, judges the numbers.
    fn read(text: &str) -> Option<Self> {
        const SHORTHANDS: [&str; 9] = [
            "minutely",
            "hourly",
            "daily",
            "weekly",
            "monthly",
            "quarterly",
            "semiannually",
            "yearly",
            "annually",
        ];
        const DAYS: [&str; 7] =
            ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
        let is_day = |word: &str| {
            word.is_empty() || DAYS.iter().any(|day| *day == word || day.get(..3) == Some(word))
        };
        let is_days = |word: &str| word.to_ascii_lowercase().split([',', '.', '-']).all(is_day);
        let is_time = |word: &str| {
            word.contains([':', '-', '~'])
                && word.chars().all(|c| c.is_ascii_digit() || "*-:/,.~".contains(c))
        };
        let mut words: Vec<_> = text.split(' ').filter(|word| !word.is_empty()).collect();
        let is_zone = |word: &mut &str| {
            word.starts_with(|c: char| c.is_ascii_uppercase()) && is_made_of(word, "/_+-")
        };
        if words.len() > 1 {
            words.pop_if(is_zone);
        }
        let fits = match words[..] {
            [] => false,
            [word] if SHORTHANDS.contains(&word) => true,
            [first, ref rest @ ..] => {
                (is_days(first) || is_time(first))
                    && rest.len() <= 2
                    && rest.iter().all(|word| is_time(word))
            }
        };
        fits.then(|| Self(text.to_owned()))
    }
}

impl Scalar for NonZeroU32 {
    const WHAT: &str = "a count";
    const HINT: &str = "write a whole number, 1 or more";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok().filter(|count: &Self| count.to_string() == text)
    }

    fn schema() -> Schema {
        json_schema!({"type": "integer", "minimum": 1})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_systemds_and_not_crons() {
        for text in [
            "daily",
            "daily UTC",
            "*:0/15",
            "Mon..Fri 03:00",
            "Sun *-*-01..07 02:30:00 Europe/Oslo",
        ] {
            assert!(Schedule::read(text).is_some(), "{text}");
        }
        for text in ["", "nightly", "0 3 * * *", "every day", "daily\nUnit=x", "1h"] {
            assert!(Schedule::read(text).is_none(), "{text}");
        }
    }
}
