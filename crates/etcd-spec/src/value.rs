//! The kinds of value that etcd's flags take.

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Switch,
    Count,
    /// A count where a negative number has a meaning of its own.
    Signed,
    Milliseconds,
    Duration,
    Choice(&'static [&'static str]),
    Text,
}

impl Kind {
    /// The value as we pass it to etcd, or a description of what would have fitted.
    pub(crate) fn check(self, value: &str) -> Result<String, String> {
        let lower = value.to_ascii_lowercase();
        let (fits, expected) = match self {
            Self::Switch if lower == "true" || lower == "false" => return Ok(lower),
            Self::Switch => (false, "true or false"),
            Self::Count => (is_count(value), "a whole number in plain digits"),
            Self::Signed => (
                is_count(value.strip_prefix('-').unwrap_or(value)),
                "a whole number in plain digits",
            ),
            Self::Milliseconds => (is_count(value), "a number of milliseconds, without a unit"),
            Self::Duration => {
                (is_duration(value), "a duration with a unit, such as 500ms or 1h30m")
            }
            Self::Choice(choices) if choices.contains(&value) => return Ok(value.to_owned()),
            Self::Choice(choices) => return Err(format!("one of {}", choices.join(", "))),
            Self::Text => (!value.contains(char::is_control), "text on one line"),
        };
        if fits { Ok(value.to_owned()) } else { Err(expected.to_owned()) }
    }
}

/// Go reads a leading zero as octal, so only the plain decimal spelling passes.
pub(crate) fn is_count(value: &str) -> bool {
    value.parse::<i64>().is_ok_and(|number| number >= 0 && number.to_string() == value)
}

/// Whether Go's `time.ParseDuration` takes this for a duration that is not negative.
pub(crate) fn is_duration(value: &str) -> bool {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = value;
    let mut nanoseconds = 0.0;
    while !rest.is_empty() && value != "0" {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return false,
        };
        let Ok(number) = number.parse::<f64>() else { return false };
        nanoseconds += number * scale;
        rest = tail;
    }
    !value.is_empty() && nanoseconds < i64::MAX as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_go_durations() {
        for text in ["0", "10s", "1h30m", "1.5h", "250ms"] {
            assert!(is_duration(text), "{text}");
        }
        for text in ["", "10", "1d", "s", "1 h", "-1s", "1.2.3s", "9999999h"] {
            assert!(!is_duration(text), "{text}");
        }
    }

    #[test]
    fn counts_are_plain_decimals() {
        assert!(is_count("0") && is_count("8589934592"));
        for text in ["010", "0x10", "1_000", "1e3", "8GiB", "+1", "-1", "99999999999999999999"] {
            assert!(!is_count(text), "{text}");
        }
    }
}
