//! The `backup` section.

use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;

use super::Reader;
use super::data_dir::DataDir;
use super::store::{Place, Retain};
use crate::input::{Field, KeySyntax, Optional, Scalar, Span};
use crate::name::is_made_of;
use crate::{Backup, Cluster, Error, HostPath, Recipient};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BackupSyntax {
    /// When each member saves a snapshot, as a systemd `OnCalendar` value such as `daily` or `*-*-*
    /// 03:00`.
    #[serde(default)]
    schedule: Optional<Schedule>,
    /// How many snapshots each member keeps. Default: `7`.
    #[serde(default)]
    keep: Optional<NonZeroU32>,
    /// The folder for scheduled snapshots on the host, apart from the data.
    /// Default: `/var/backups/<service>`.
    #[serde(default)]
    dir: Optional<DataDir>,
    /// A command to run on the host, as root, with each new snapshot's path as its last argument.
    #[serde(default)]
    after: Optional<String>,
    /// Where `backup` puts snapshots and changes: `s3://BUCKET/PATH`, `gs://BUCKET/PATH`,
    /// `az://CONTAINER/PATH`, or a folder on your machine.
    #[serde(default)]
    pub store: Optional<Place>,
    /// The public keys that the store is encrypted to: age's X25519 keys, `ssh-ed25519` or
    /// `ssh-rsa`.
    pub recipients: Option<Vec<Field<Recipient>>>,
    /// Set it to `false` to use a bucket without `recipients`. Default: `true`, except for a folder
    /// without `recipients`.
    #[serde(default)]
    pub encrypt: Optional<bool>,
    /// The private key of one recipient, as a path, `{file: PATH}` or `{env: VARIABLE}`. It is read
    /// only to open a backup.
    #[serde(default)]
    pub identity: KeySyntax,
    /// How long the store keeps backups. Default: the three values below.
    pub retain: Option<Retain>,
}

struct Schedule(String);

impl Reader<'_> {
    /// `at` is the place of the section.
    pub(super) fn backup(
        &self,
        written: &BackupSyntax,
        at: &Span,
        cluster: &Cluster,
    ) -> Result<Option<Backup>, Error> {
        let document = self.document;
        let Some(schedule) = &written.schedule.0 else {
            let strays = [
                ("keep", written.keep.0.is_some()),
                ("dir", written.dir.0.is_some()),
                ("after", written.after.0.is_some()),
            ];
            let (cause, hint) = match strays.into_iter().find(|(_, is_given)| *is_given) {
                Some((key, _)) => (
                    format!(
                        "`{key}` is for the members' own snapshots, and there is no `schedule`"
                    ),
                    "add one, such as `schedule: daily`; a store has `retain`",
                ),
                None if written.store.0.is_some() => return Ok(None),
                None => (
                    "`backup` has neither `schedule` nor `store`".into(),
                    "add one of them, or both",
                ),
            };
            return Err(document.error(at, cause, hint));
        };
        let default = || HostPath::root().join("var/backups").join(cluster.etcd.service.as_str());
        let dir = document.optional(&written.dir)?.map_or_else(default, |dir| dir.0);
        let data = cluster
            .members
            .iter()
            .flat_map(|member| [&member.data_dir].into_iter().chain(&member.wal_dir));
        if let Some(data) =
            data.into_iter().find(|data| dir.starts_with(data) || data.starts_with(&dir))
        {
            let at = written.dir.0.as_ref().map_or(&schedule.at, |dir| &dir.at);
            let cause = format!("snapshots in {dir} would share a folder with the data in {data}");
            return Err(document.error(at, cause, "set `backup.dir` to a folder apart from it"));
        }
        Ok(Some(Backup {
            schedule: document.get(schedule)?.0,
            keep: document.optional(&written.keep)?.map_or(7, NonZeroU32::get),
            after: document
                .optional(&written.after)?
                .map(|command| command.trim().to_owned())
                .filter(|command| !command.is_empty()),
            dir,
        }))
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
