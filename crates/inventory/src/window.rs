//! A stretch of the week, such as `Sat,Sun 02:00-05:00`.

use std::fmt;

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY: i64 = 24 * 60;

/// Times are in minutes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    /// On which it opens, Monday being 0.
    days: Vec<i64>,
    opens: i64,
    length: i64,
    east_of_utc: i64,
    text: String,
}

impl Window {
    pub fn parse(text: &str) -> Option<Self> {
        let lower = text.trim().to_lowercase().replace("..", "-").replace('–', "-");
        let (days, rest) = lower.split_at(lower.find(|c: char| c.is_ascii_digit())?);
        let (opens, rest) = rest.split_once('-')?;
        let rest = rest.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_digit() && c != ':').unwrap_or(rest.len());
        let (closes, zone) = rest.split_at(end);
        let (opens, closes) = (minutes(opens).filter(|time| *time < DAY)?, minutes(closes)?);
        let east_of_utc = match zone.trim().trim_start_matches("utc").split_at_checked(1) {
            None if zone.is_ascii() => 0,
            Some(("+", offset)) => minutes(offset)?,
            Some(("-", offset)) => -minutes(offset)?,
            _ => return None,
        };
        let days = match days.trim() {
            "" | "daily" => (0..7).collect(),
            days => days.split(',').map(range_of_days).collect::<Option<Vec<_>>>()?.concat(),
        };
        let length = if closes > opens { closes - opens } else { closes + DAY - opens };
        let text = format!("{}{}", text.trim(), if zone.is_empty() { " UTC" } else { "" });
        (opens != closes).then_some(Self { days, opens, length, east_of_utc, text })
    }

    pub fn contains(&self, unix: i64) -> bool {
        // 1970 began on a Thursday.
        let since_a_monday = unix.div_euclid(60) + self.east_of_utc + 3 * DAY;
        let mut openings = self.days.iter().map(|day| day * DAY + self.opens);
        openings.any(|opening| (since_a_monday - opening).rem_euclid(7 * DAY) < self.length)
    }
}

fn minutes(text: &str) -> Option<i64> {
    let (hours, minutes) = text.trim().split_once(':').filter(|(_, rest)| rest.len() == 2)?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    Some(i64::from(hours) * 60 + i64::from(minutes)).filter(|all| minutes < 60 && *all <= DAY)
}

fn range_of_days(text: &str) -> Option<Vec<i64>> {
    let day = |name: &str| {
        let name = Some(name.trim()).filter(|name| name.len() >= 3)?;
        (0_i64..).zip(DAYS).find(|(_, day)| day.starts_with(name)).map(|(number, _)| number)
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (day(first)?, day(last)?);
    Some((first..=first + (last - first).rem_euclid(7)).map(|day| day % 7).collect())
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hours of a week, from Monday 2027-01-04, at whose start it is open.
    fn hours(text: &str) -> Vec<i64> {
        let window = Window::parse(text).unwrap();
        (0..168).filter(|hour| window.contains(1_799_020_800 + hour * 3600)).collect()
    }

    #[test]
    fn it_is_open_from_its_start_until_just_before_its_end() {
        assert_eq!(hours("Mon 02:00-04:00"), [2, 3]);
        assert_eq!(hours("sunday 23:00 – 1:30 UTC"), [0, 1, 167]);
        assert_eq!(hours("Sun..Tue, Sat 01:00-02:00"), [1, 25, 121, 145]);
        assert_eq!(hours("Mon 01:00-03:00 +02:00"), [0, 167]);
        assert_eq!(hours("Mon 01:00-02:00 UTC-05:00"), [6]);
        assert_eq!(hours("00:00-24:00").len(), 168);
    }

    #[test]
    fn what_could_mean_another_time_is_refused() {
        let texts = [
            "02:00",
            "2-4",
            "02:00-02:00",
            "02:00-25:00",
            "02:60-04:00",
            "S 02:00-04:00",
            "02:00-04:00 CET",
            "02:00-04:00 Europe/Berlin",
            "02:00-04:00 é",
            "1:00-4:00pm",
        ];
        assert_eq!(texts.map(Window::parse), [const { None }; 10]);
    }
}
