//! The flags that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use provision_inventory::Address;
use provision_plan::state::{Code, Overrides, timestamp};
use provision_plan::step::Consent;

const CHANGES: &str = "Options for changes";
const FLEETS: &str = "Options for several clusters (-f A -f B, or -f FOLDER)";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

/// What a planner is told beyond the inventory.
#[derive(Debug, Clone, Default, Args)]
pub struct Planning {
    /// Go on without this member, whose host is unreachable or whose vote is missing
    #[arg(long, value_name = "MEMBER", value_delimiter = ',', help_heading = CHANGES)]
    pub give_up: Vec<String>,
    /// Go on although the check with this code fails; with already-restored, restore the same snapshot again
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = waivable, help_heading = CHANGES)]
    pub waive: Vec<Code>,
    /// The address of a current member, for when the inventory names only new hosts
    #[arg(long, value_name = "ADDRESS", help_heading = CHANGES)]
    pub former: Option<Address>,
    /// Hash the keys however large the database is, and read the files of members that are down
    #[arg(long, help_heading = CHANGES)]
    pub thorough: bool,
}

/// The flags of every command that changes hosts.
#[derive(Debug, Clone, Args)]
pub struct Changing {
    /// Show the plan and change nothing
    #[arg(long, help_heading = CHANGES)]
    pub dry_run: bool,
    /// Give every consent but downtime; in reset, restore and recover, give that too
    #[arg(short, long, help_heading = CHANGES)]
    pub yes: bool,
    /// Give these consents: delete, irreversible, cutoff, downtime
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = consent, help_heading = CHANGES)]
    pub allow: Vec<Consent>,
    #[command(flatten)]
    pub planning: Planning,
    /// How long to wait for another run to end
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = duration, help_heading = CHANGES)]
    pub lock_timeout: Duration,
    /// How long a member may take to serve; 1 s is added for each 5 MiB of database
    #[arg(long, value_name = "TIME", default_value = "45s", value_parser = duration, help_heading = CHANGES)]
    pub health_timeout: Duration,
    /// Where snapshots go [default: backups/<name> beside the inventory]
    #[arg(long, value_name = "DIR", help_heading = CHANGES)]
    pub backup_dir: Option<PathBuf>,
}

/// The flags of every command that takes several inventories.
#[derive(Debug, Clone, Args)]
pub struct Fleet {
    /// How many clusters to work on at a time
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = at_least_one, help_heading = FLEETS)]
    pub parallel: NonZeroUsize,
    /// Start the remaining clusters although one has failed
    #[arg(long, help_heading = FLEETS)]
    pub keep_going: bool,
}

#[derive(Debug, Clone, Args)]
pub struct Booting {
    /// How long to wait for a host that is booting
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    pub boot_timeout: Duration,
}

impl Planning {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            only_looks: false,
            give_up: self.give_up.iter().cloned().collect(),
            waive: self.waive.iter().copied().collect(),
            adopt: false,
            former: self.former.clone(),
            thorough: self.thorough,
            keep_peer_port_open: false,
        }
    }
}

fn at_least_one(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "write a whole number, 1 or more")
}

fn waivable(word: &str) -> Result<Code, String> {
    Code::waivable(word)
        .ok_or_else(|| format!("use one of {}", Code::WAIVABLE.map(Code::name).join(", ")))
}

fn consent(word: &str) -> Result<Consent, String> {
    let known = Consent::ALL.into_iter().find(|consent| consent.name() == word);
    known.ok_or_else(|| format!("use one of {}", Consent::ALL.map(Consent::name).join(", ")))
}

/// A whole number and one of the units s, m, h and d; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parse = provision_inventory::duration::parse;
    let duration = parse(text).or_else(|| parse(&format!("{text}s")));
    duration.ok_or_else(|| "write a whole number and a unit, such as 30s, 5m, 12h or 90d".into())
}

/// In milliseconds. A time without a zone would be another on each machine.
pub fn moment(text: &str) -> Result<i64, &'static str> {
    let text = text.trim();
    let moment = match text.strip_suffix("ago") {
        Some(age) => provision_inventory::duration::parse(&age.replace(' ', ""))
            .map(|age| provision_engine::clock::milliseconds() - age.as_millis() as i64),
        None => timestamp::parse(
            &text.to_uppercase().replacen(' ', "T", 1).replace(' ', "").replace("UTC", "Z"),
        ),
    };
    moment.ok_or("write a time with its zone, such as 2027-01-31T09:30:00Z or '2027-01-31 10:30 +01:00', or an age, such as '90m ago'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_type_it_and_never_without_its_zone() {
        let forms = [
            "2027-01-31T09:30:00Z",
            "2027-01-31 10:30 +01:00",
            "2027-01-31 09:30:00 UTC",
            "20270131T093000.000Z",
            "2027-01-31t04:30:00-05:00 ",
        ];
        assert_eq!(forms.map(moment), [Ok(1_801_387_800_000); 5]);
        assert_eq!(moment("2027-01-31T09:30:00.123Z"), Ok(1_801_387_800_123));
        assert!(moment("1h ago").unwrap() < moment("59 m ago").unwrap());
        assert!(
            ["2027-01-31 09:30", "2027-01-31", "1h", "yesterday", "ago"]
                .iter()
                .all(|text| moment(text).is_err())
        );
    }
}
