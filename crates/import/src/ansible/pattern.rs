//! Host patterns: a name, with ranges in brackets and a port after a colon.

use std::net::Ipv6Addr;

use provision_inventory::Error;

use crate::source::Place;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_LENGTH: usize = 300;

/// The names, at most `limit` of them, and the port.
pub(super) fn expand<'a>(
    pattern: &'a str,
    limit: usize,
    at: &Place,
) -> Result<(Vec<String>, Option<&'a str>), Error> {
    let not_a_host = || {
        let hint =
            "write a name or address, and `:PORT` only with a number; a comment starts with `#`";
        at.error("this does not start with a host", hint)
    };
    if pattern.len() > MAX_LENGTH {
        return Err(not_a_host());
    }
    let (mut rest, port) = split_port(pattern);
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let range =
            tail.split_once(']').and_then(|(range, tail)| Some((steps(range, limit)?, tail)));
        let Some((steps, tail)) = range else {
            let hint = "write [1:3], [01:10], [a:c], or with a step, [1:9:2]";
            return Err(at.error("this is not a range of hosts", hint));
        };
        let all = names
            .iter()
            .flat_map(|name| steps.iter().map(move |step| format!("{name}{head}{step}")));
        (names, rest) = (all.take(limit + 1).collect(), tail);
    }
    if names.len() > limit {
        return Err(at.error("the file names too many hosts", "check the ends of its ranges"));
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    // Ansible takes any word for a host. A stray variable or comment must not become a member.
    let is_name = |name: &String| {
        name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    };
    if names.iter().all(|name| is_name(name) || name.parse::<Ipv6Addr>().is_ok()) {
        Ok((names, port))
    } else {
        Err(not_a_host())
    }
}

fn split_port(pattern: &str) -> (&str, Option<&str>) {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let Some((host, port)) = pattern.rsplit_once(':').filter(|(_, port)| is_port(port)) else {
        return (pattern, None);
    };
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let mut outside_ranges = host.split(['[', ']']).step_by(2);
    match bracketed {
        Some(inner) if inner.contains("::") || inner.parse::<std::net::IpAddr>().is_ok() => {
            (inner, Some(port))
        }
        // The colon is part of an IPv6 address.
        _ if outside_ranges.any(|part| part.contains(':')) => (pattern, None),
        _ => (host, Some(port)),
    }
}

/// What `first:last` or `first:last:step` stands for, cut off just above `limit`.
fn steps(range: &str, limit: usize) -> Option<Vec<String>> {
    let (first, rest) = range.split_once(':')?;
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let step = step.parse::<std::num::NonZeroUsize>().ok()?.get();
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    let all: Vec<String> = if let (Some(first), Some(last)) = (letter(first), letter(last)) {
        LETTERS.get(first..=last)?.chars().step_by(step).map(String::from).collect()
    } else {
        let width = if first.starts_with('0') && first.len() > 1 { first.len() } else { 0 };
        if width > 0 && last.len() != width {
            return None;
        }
        let first: u64 = if first.is_empty() { 0 } else { first.parse().ok()? };
        let numbers = (first..=last.parse().ok()?).step_by(step).take(limit + 1);
        numbers.map(|number| format!("{number:0width$}")).collect()
    };
    Some(all).filter(|all| !all.is_empty())
}
