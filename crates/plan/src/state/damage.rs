//! Why a member that has data does not run on it.

use super::EtcdMember;

/// What a closer look at a member that does not serve has found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inspection {
    /// systemd starts it again and again, and each time it exits.
    pub keeps_exiting: bool,
    pub damage: Option<Damage>,
    /// The voters in its member list that were added by hand and have never started. Asked only
    /// where there is no quorum.
    pub strangers: Vec<EtcdMember>,
    /// That list has no other member.
    pub is_alone: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub kind: DamageKind,
    /// etcd's last words, or what was found in a file.
    pub evidence: String,
    /// It took checks that are made only with `--thorough`.
    pub needs_thorough: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DamageKind {
    #[error("a damaged database")]
    Database,
    #[error("a damaged log or snap file")]
    Log,
    #[error("a log that lacks entries which it once acknowledged")]
    LogBehind,
    #[error("data files with a wrong owner or mode")]
    Permissions,
    #[error("its data on a read-only file system")]
    ReadOnly,
    #[error("its data on a full file system")]
    Full,
}

/// The first match wins. What keeps etcd from its files comes before what it then says of them.
const SIGNS: &[(&str, Option<DamageKind>)] = &[
    ("read-only file system", Some(DamageKind::ReadOnly)),
    ("no space left on device", Some(DamageKind::Full)),
    ("disk quota exceeded", Some(DamageKind::Full)),
    ("permission denied", Some(DamageKind::Permissions)),
    ("input/output error", None),
    ("operation not permitted", None),
    ("too many open files", None),
    ("cannot allocate memory", None),
    ("out of memory", None),
    ("already locked", None),
    ("tocommit(", Some(DamageKind::LogBehind)),
    ("self identifies as", Some(DamageKind::Database)),
    ("freepages: ", Some(DamageKind::Database)),
    ("go.etcd.io/bbolt", Some(DamageKind::Database)),
    ("invalid database", Some(DamageKind::Database)),
    ("checksum error", Some(DamageKind::Database)),
    ("file size too small", Some(DamageKind::Database)),
    // The database is the one file that etcd maps into its memory.
    ("unexpected fault address", Some(DamageKind::Database)),
    ("failed to unmarshal mvccpb", Some(DamageKind::Database)),
    ("failed to recover v3 backend", Some(DamageKind::Database)),
    ("walpb: ", Some(DamageKind::Log)),
    ("wal: ", Some(DamageKind::Log)),
    ("snap: ", Some(DamageKind::Log)),
    ("discovery failed: proto: ", Some(DamageKind::Log)),
    ("failed to read WAL", Some(DamageKind::Log)),
    ("failed to repair WAL", Some(DamageKind::Log)),
    ("cannot use none as id", Some(DamageKind::Log)),
    // Without the snap file that a restore wrote, the log does not start where raft expects.
    ("state.commit ", Some(DamageKind::Log)),
];

impl Damage {
    /// From the lines with which one start of etcd ended. `dirs` are its data directories.
    pub fn told_by(last_words: &[String], dirs: &[impl AsRef<str>]) -> Option<Self> {
        let (line, kind) = SIGNS.iter().find_map(|(sign, kind)| {
            Some((last_words.iter().find(|line| line.contains(sign))?, *kind))
        })?;
        // A key or a certificate can be denied to it too.
        let is_about_data = dirs.iter().any(|dir| line.contains(dir.as_ref()));
        let kind = kind.filter(|kind| *kind != DamageKind::Permissions || is_about_data)?;
        Some(Self { kind, evidence: last_words.first()?.clone(), needs_thorough: false })
    }
}

impl DamageKind {
    /// Nothing milder than other data cures it.
    pub fn spoils_the_data(self) -> bool {
        match self {
            Self::Database | Self::Log | Self::LogBehind => true,
            Self::Permissions | Self::ReadOnly | Self::Full => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DamageKind::*;
    use super::*;

    #[test]
    fn data_is_blamed_only_where_nothing_else_explains_the_exit() {
        let cases = [
            (
                "panic: assertion failed: Page expected to be: 2, but self identifies as 0",
                Some(Database),
            ),
            ("failed to open database: invalid database", Some(Database)),
            ("discovery failed: walpb: crc mismatch", Some(Log)),
            ("tocommit(70) is out of range [lastIndex(41)]", Some(LogBehind)),
            (
                "failed to open database: open /data/member/snap/db: permission denied",
                Some(Permissions),
            ),
            ("discovery failed: open /etc/tls/peer-key.pem: permission denied", None),
            (
                "failed to read WAL: write /data/member/wal/0.tmp: no space left on device",
                Some(Full),
            ),
            ("failed to read WAL: read /data/member/wal/0.wal: input/output error", None),
            ("discovery failed: listen tcp 192.0.2.1:2380: bind: address already in use", None),
        ];
        for (line, expected) in cases {
            let kind = Damage::told_by(&[line.into()], &["/data"]).map(|damage| damage.kind);
            assert_eq!(kind, expected, "{line}");
        }
    }
}
