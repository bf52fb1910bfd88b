//! Which changes of version are safe on a running cluster.

use std::fmt;

use crate::{Line, Version};

/// How a running cluster gets from one version to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Transition {
    None,
    /// Up or down within one line: a rolling restart.
    Patch,
    /// One line up. Restarting the last member is the point of no return.
    Upgrade {
        warning: Option<String>,
    },
    /// One line down, announced to the cluster with the Downgrade RPC.
    Downgrade,
    /// From 3.5 to 3.4, whose members need `--next-cluster-version-compatible`.
    DowngradeByFlag,
}

/// A change of version that etcd does not survive in one step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct UnsafePath {
    pub from: Version,
    pub to: Version,
    pub reason: String,
    /// The oldest releases that make a safe path, in the order to apply them. The last is where the
    /// path ends. Empty if we know of no path.
    pub through: Vec<Version>,
}

/// The rules for crossing between two neighbouring lines.
struct MinorBoundary {
    upper: Line,
    /// The oldest release of the lower line that may be upgraded, and why.
    leave_from: (Version, &'static str),
    /// The oldest one that etcd's upgrade guide asks for.
    advised: Version,
    /// The oldest release of the lower line that can take over from the upper one.
    return_to: Version,
}

const BORDERS: [MinorBoundary; 3] = [
    MinorBoundary {
        upper: Line::V3_5,
        leave_from: (Line::V3_4.patch(0), ""),
        advised: Line::V3_4.patch(0),
        return_to: Line::V3_4.patch(32),
    },
    MinorBoundary {
        upper: Line::V3_6,
        leave_from: (
            Line::V3_5.patch(26),
            "older releases leave membership records that 3.6 misreads, so voters can turn into \
             learners and removed members can return",
        ),
        advised: Line::V3_5.patch(32),
        return_to: Line::V3_5.patch(0),
    },
    MinorBoundary {
        upper: Line::V3_7,
        leave_from: (Line::V3_6.patch(11), "etcd supports this upgrade from no older release"),
        advised: Line::V3_6.patch(11),
        return_to: Line::V3_6.patch(0),
    },
];

pub fn transition(from: Version, to: Version) -> Result<Transition, UnsafePath> {
    let (old, new) = (from.minor_line(), to.minor_line());
    if old == new {
        return Ok(if from == to { Transition::None } else { Transition::Patch });
    }
    let refuse = |reason: String, through| Err(UnsafePath { from, to, reason, through });
    if let Some(line) = [old, new].into_iter().find(|line| !line.is_supported()) {
        return refuse(format!("the rules for {line} are not known to this tool"), Vec::new());
    }
    let crossed: Vec<&MinorBoundary> = BORDERS
        .iter()
        .filter(|border| old.min(new) < border.upper && border.upper <= old.max(new))
        .collect();
    let through = if from < to { way_up(&crossed, from, to) } else { way_down(&crossed, to) };
    let [border] = crossed[..] else {
        return refuse("etcd moves one minor version at a time".to_owned(), through);
    };
    if from > to {
        return if to < border.return_to {
            refuse(format!("releases before {} cannot read {old} data", border.return_to), through)
        } else if new == Line::V3_4 {
            Ok(Transition::DowngradeByFlag)
        } else {
            Ok(Transition::Downgrade)
        };
    }
    let (oldest, why) = border.leave_from;
    if from < oldest {
        return refuse(format!("every member must run {oldest} or later first; {why}"), through);
    }
    let warning = (from < border.advised).then(|| {
        format!(
            "etcd's upgrade guide asks for {} or later before {new}, not {from}",
            border.advised
        )
    });
    Ok(Transition::Upgrade { warning })
}

fn way_up(crossed: &[&MinorBoundary], from: Version, to: Version) -> Vec<Version> {
    let needed = crossed.iter().filter(|border| from < border.leave_from.0);
    needed.map(|border| border.advised).chain([to]).collect()
}

fn way_down(crossed: &[&MinorBoundary], to: Version) -> Vec<Version> {
    let stop = |border: &&MinorBoundary| {
        let is_last = border.return_to.minor_line() == to.minor_line();
        border.return_to.max(if is_last { to } else { border.advised })
    };
    crossed.iter().rev().map(stop).collect()
}

impl UnsafePath {
    pub fn hint(&self) -> String {
        if self.through.is_empty() {
            return format!("set `etcd.version` back to {}", self.from);
        }
        let stop = |version: &Version| match *version == self.to {
            true => version.to_string(),
            false => format!("{version} or a later {}", version.minor_line()),
        };
        let stops: Vec<String> = self.through.iter().map(stop).collect();
        format!("set `etcd.version` to {}", stops.join(" and apply, then to "))
    }
}

impl fmt::Display for UnsafePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "etcd cannot go from {} to {}: {}", self.from, self.to, self.reason)
    }
}
