//! Unix times as text, in UTC.

use time::OffsetDateTime;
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

fn render(unix: i64, format: &[time::format_description::BorrowedFormatItem]) -> String {
    let time = OffsetDateTime::from_unix_timestamp(unix).ok();
    time.and_then(|time| time.format(format).ok()).unwrap_or_else(|| format!("@{unix}"))
}
