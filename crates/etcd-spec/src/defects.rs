//! Defects of etcd's server that a patch release has fixed: those that let somebody in, and those
//! that lose data. They are taken from etcd's changelogs, as of 3.4.45, 3.5.33, 3.6.14 and 3.7.1.

use crate::{Line, Version};

#[derive(Debug, PartialEq, Eq)]
pub struct Defect {
    /// Its advisory, or else the pull request that has fixed it.
    pub id: &'static str,
    what: &'static str,
    needs: Needs,
    /// The first release that has it, as far as is known.
    since: Version,
    /// The first release without it in each line that got the fix. Later lines never had it.
    fixed: &'static [Version],
    /// Below etcd's repository.
    source: &'static str,
}

/// What a cluster has to have for a defect to touch it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    Auth,
    Tls,
    OneMember,
}

#[derive(Debug, Clone, Copy)]
pub struct Exposure {
    pub auth: bool,
    pub tls: bool,
    pub members: usize,
}

const fn v(minor: u32, patch: u32) -> Version {
    Version::new(3, minor, patch)
}

const DEFECTS: &[Defect] = &[
    Defect {
        id: "GHSA-xg4h-6gfc-h4m8",
        what: "a user who may read one key can watch all that follow it",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(5, 33), v(6, 14), v(7, 1)],
        source: "security/advisories/GHSA-xg4h-6gfc-h4m8",
    },
    Defect {
        id: "GHSA-6vch-q96h-7gc3",
        what: "TLS handshakes that never end can exhaust a member",
        needs: Needs::Tls,
        since: v(4, 0),
        fixed: &[v(5, 33), v(6, 14), v(7, 1)],
        source: "security/advisories/GHSA-6vch-q96h-7gc3",
    },
    Defect {
        id: "etcd PR 21681",
        what: "a put within a transaction reads keys and uses leases without permission",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 44), v(5, 30), v(6, 11)],
        source: "pull/21681",
    },
    Defect {
        id: "CVE-2026-33413",
        what: "calls on members, alarms, leases and compaction skip authorization",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 42), v(5, 28), v(6, 9)],
        source: "security/advisories/GHSA-q8m4-xhhv-38mg",
    },
    Defect {
        id: "CVE-2026-33343",
        what: "nested transactions bypass roles",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 42), v(5, 28), v(6, 9)],
        source: "security/advisories/GHSA-rfx7-8w68-q57q",
    },
    Defect {
        id: "etcd PR 21378",
        what: "a linearizable read can be stale after a change of leader",
        needs: Needs::Nothing,
        since: v(4, 0),
        fixed: &[v(4, 42), v(5, 28), v(6, 9)],
        source: "pull/21378",
    },
    Defect {
        id: "etcd PR 20941",
        what: "login tokens reach the log",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 40), v(5, 26), v(6, 7)],
        source: "pull/20941",
    },
    Defect {
        id: "etcd PR 20797",
        what: "promoted learners are recorded in a way that breaks a later upgrade to 3.6",
        needs: Needs::Nothing,
        since: v(5, 1),
        fixed: &[v(5, 24)],
        source: "pull/20797",
    },
    Defect {
        id: "etcd PR 20650",
        what: "data can be corrupted when a defragmentation meets a raft snapshot",
        needs: Needs::Nothing,
        since: v(4, 0),
        fixed: &[v(4, 38), v(5, 23), v(6, 5)],
        source: "pull/20650",
    },
    Defect {
        id: "etcd PR 20387",
        what: "a member can fail to start when it replays a learner's promotion",
        needs: Needs::Nothing,
        since: v(6, 0),
        fixed: &[v(6, 4)],
        source: "pull/20387",
    },
    Defect {
        id: "etcd PR 18799",
        what: "a transaction that fails can be applied in part",
        needs: Needs::Nothing,
        since: v(5, 0),
        fixed: &[v(5, 17)],
        source: "pull/18799",
    },
    Defect {
        id: "etcd PR 17865",
        what: "the revision can go back after a crash during a compaction",
        needs: Needs::Nothing,
        since: v(4, 0),
        fixed: &[v(4, 32), v(5, 14)],
        source: "pull/17865",
    },
    Defect {
        id: "CVE-2023-32082",
        what: "a lease gives away the names of keys that the caller may not read",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 26), v(5, 9)],
        source: "pull/15815",
    },
    Defect {
        id: "CVE-2021-28235",
        what: "a password can show in debug output",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 25), v(5, 8)],
        source: "pull/15653",
    },
    Defect {
        id: "etcd PR 14648",
        what: "permissions go stale when a member catches up from a snapshot",
        needs: Needs::Auth,
        since: v(4, 0),
        fixed: &[v(4, 22), v(5, 6)],
        source: "pull/14648",
    },
    Defect {
        id: "etcd PR 14733",
        what: "a crash during a defragmentation leaves revisions that differ",
        needs: Needs::Nothing,
        since: v(5, 0),
        fixed: &[v(5, 6)],
        source: "pull/14733",
    },
    Defect {
        id: "etcd PR 14424",
        what: "a crash can lose an acknowledged write",
        needs: Needs::OneMember,
        since: v(4, 0),
        fixed: &[v(4, 21), v(5, 5)],
        source: "pull/14424",
    },
    Defect {
        id: "etcd PR 13908",
        what: "a member that crashes can lose committed writes",
        needs: Needs::Nothing,
        since: v(5, 0),
        fixed: &[v(5, 3)],
        source: "pull/13908",
    },
];

/// Those of `version` that touch such a cluster, the latest first.
pub fn defects(version: Version, exposure: Exposure) -> impl Iterator<Item = &'static Defect> {
    DEFECTS.iter().filter(move |defect| {
        let is_touched = match defect.needs {
            Needs::Nothing => true,
            Needs::Auth => exposure.auth,
            Needs::Tls => exposure.tls,
            Needs::OneMember => exposure.members == 1,
        };
        is_touched && defect.since <= version && !version.has_fix(defect.fixed)
    })
}

impl Defect {
    /// The next release after `version` that does not have it.
    pub fn fixed_in(&self, version: Version) -> Option<Version> {
        self.fixed.iter().copied().find(|fixed| *fixed > version)
    }

    pub fn describe(&self, version: Version) -> String {
        let fix =
            self.fixed_in(version).map(|fixed| format!("; {fixed} fixes it")).unwrap_or_default();
        format!("in etcd {version}, {} ({}){fix}", self.what, self.id)
    }

    pub fn url(&self) -> String {
        format!("https://github.com/etcd-io/etcd/{}", self.source)
    }
}

pub fn end_of_life(version: Version) -> Option<String> {
    (version.minor_line() == Line::V3_4).then(|| {
        format!("etcd {version} has reached its end of life and gets no more fixes; move to 3.5")
    })
}
