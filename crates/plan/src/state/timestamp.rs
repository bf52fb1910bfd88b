//! Unix times as text, in UTC.

use time::OffsetDateTime;
use time::format_description::well_known::Iso8601;
use time::macros::format_description;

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

/// A time in milliseconds, as `restore --at` takes it.
pub fn precise(milliseconds: i64) -> String {
    let whole = rfc3339(milliseconds.div_euclid(1000));
    format!("{}.{:03}Z", whole.trim_end_matches('Z'), milliseconds.rem_euclid(1000))
}

/// In milliseconds. The text is ISO 8601, with its zone.
pub fn parse(text: &str) -> Option<i64> {
    let time = OffsetDateTime::parse(text, &Iso8601::DEFAULT).ok()?;
    i64::try_from(time.unix_timestamp_nanos() / 1_000_000).ok()
}

fn render(unix: i64, format: &[time::format_description::BorrowedFormatItem]) -> String {
    let time = OffsetDateTime::from_unix_timestamp(unix).ok();
    time.and_then(|time| time.format(format).ok()).unwrap_or_else(|| format!("@{unix}"))
}
