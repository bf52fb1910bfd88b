//! The controller's time and randomness, which planners are handed as values.

use time::OffsetDateTime;
use time::macros::format_description;

use crate::failure::Failure;

pub fn now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}

/// For file names, which then sort by age.
pub fn compact(unix: i64) -> String {
    let format = format_description!("[year][month][day]T[hour][minute][second]Z");
    render(unix, format)
}

pub fn rfc3339(unix: i64) -> String {
    render(unix, format_description!("[year]-[month]-[day]T[hour]:[minute]:[second]Z"))
}

pub fn date(unix: i64) -> String {
    render(unix, format_description!("[year]-[month]-[day]"))
}

fn render(unix: i64, format: &[time::format_description::BorrowedFormatItem]) -> String {
    let time = OffsetDateTime::from_unix_timestamp(unix).ok();
    time.and_then(|time| time.format(format).ok()).unwrap_or_else(|| format!("@{unix}"))
}

pub(crate) fn random_token() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| {
        Failure::failed("no-randomness", "this machine gives no random numbers", "try another")
    })?;
    Ok(hex::encode(bytes))
}
