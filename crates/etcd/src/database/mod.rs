//! Reads a snapshot, or a member's database file, without any etcd binary: whether it is whole,
//! and the few values that decide whether it can be restored.

mod excerpt;
mod live;
mod pages;
mod replay;
mod walk;
mod writer;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use prost::Message;
use provision_spec::{Line, Version};

use crate::hash::Hasher;
use crate::snapshot::Verifier;
use crate::{KeyValue, Lease, SnapshotInfo};
use live::{KEYS_IN_MEMORY, Visit, find_live};
use pages::{Header, Pages, read_header};
use walk::Item;

pub use excerpt::Excerpt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Database {
    pub file: SnapshotInfo,
    /// The hash that it ends in, as a snapshot does and a copied database file does not.
    pub seal: Option<String>,
    /// The revision of its newest key, from which a restore counts.
    pub last_write: i64,
    /// The revision that the cluster was at.
    pub revision: i64,
    /// How many keys exist at that revision.
    pub keys: u64,
    /// The bytes of its pages that are not free.
    pub in_use: u64,
    /// The last log entry that it has applied.
    pub applied: u64,
    /// The minor version that the cluster spoke.
    pub line: Option<Line>,
    pub auth_enabled: bool,
    /// It rises with each change to a user, a role or a password.
    pub auth_revision: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is empty")]
    Empty,
    #[error("is not an etcd snapshot")]
    Foreign,
    #[error("is cut short, or has something after its end")]
    Truncated,
    #[error("is damaged: it does not match the hash at its end")]
    BadHash,
    #[error("is damaged: its pages make no sense")]
    BadPages,
    #[error("is damaged: its page {0} is not what etcd wrote there")]
    BadPage(u64),
    #[error("has a page that was not fetched")]
    NotFetched(u64),
}

type Result<T> = std::result::Result<T, DatabaseError>;

pub struct Reader {
    file: File,
    header: Header,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = provision_files::open_regular(path)?;
        Ok(Self { header: read_header(&file, file.metadata()?.len())?, file })
    }

    /// The keys that exist at its revision, in the order in which they were last written.
    pub fn each_key(&self, mut visit: impl FnMut(KeyValue) -> io::Result<()>) -> Result<()> {
        let mut live = find_live(KEYS_IN_MEMORY, |visit| self.writes(visit).map(drop))?.into_iter();
        self.writes(&mut |write| match live.next() {
            Some(true) => {
                Ok(visit(KeyValue::decode(write.entry).map_err(|_| DatabaseError::BadPages)?)?)
            }
            _ => Ok(()),
        })
        .map(drop)
    }

    /// In seconds, by the lease's ID.
    pub fn lifetimes(&self) -> Result<BTreeMap<i64, i64>> {
        let stored = self.other_buckets()?.remove(&b"lease"[..]).unwrap_or_default();
        let leases = stored
            .values()
            .map(|lease| Lease::decode(&lease[..]).map_err(|_| DatabaseError::BadPages));
        leases.map(|lease| lease.map(|lease| (lease.id, lease.seconds))).collect()
    }

    fn page(&self, id: u64) -> Result<Vec<u8>> {
        if id >= self.header.pages {
            return Err(DatabaseError::BadPages);
        }
        let mut page = vec![0; usize::try_from(self.header.page_size).unwrap_or(0)];
        self.file.read_exact_at(&mut page, id * self.header.page_size)?;
        Ok(page)
    }

    fn walk(&self, on_item: &mut dyn FnMut(Item) -> Result<()>) -> Result<u64> {
        walk::walk(&Pages(&|id| self.page(id)), &self.header, on_item)
    }

    /// Returns the bytes of the pages that are in use.
    fn writes(&self, visit: Visit) -> Result<u64> {
        self.walk(&mut |item| match item {
            Item::Write(write) => visit(write),
            Item::Bucket(_) | Item::Other(..) => Ok(()),
        })
    }
}

/// Whether the file begins as a database does and, unlike a member's own, has a hash after its
/// last page. It may still be damaged.
pub fn looks_like_a_snapshot(path: &Path) -> bool {
    let mut header = [0; pages::PAGE_HEADER + 4];
    File::open(path).and_then(|file| file.read_exact_at(&mut header, 0)).is_ok()
        && header.ends_with(&pages::MAGIC.to_le_bytes())
        && path.metadata().is_ok_and(|file| file.len() % 512 == 32)
}

/// Checks the closing hash, if there is one, and then every page and every key.
pub fn inspect(path: &Path) -> Result<Database> {
    let reader = Reader::open(path)?;
    let (size, pages) = (reader.file.metadata()?.len(), Pages(&|id| reader.page(id)));
    // A database is whole pages, so 32 bytes more can only be the hash.
    let (info, seal) = match size % 512 {
        0 => (checksum(&reader.file)?, None),
        32 => verified(&reader.file).map(|(info, seal)| (info, Some(seal)))?,
        _ => return Err(DatabaseError::Truncated),
    };
    let mut in_use = 0;
    let live = find_live(KEYS_IN_MEMORY, |visit| reader.writes(visit).map(|bytes| in_use = bytes))?;
    let keys = live.into_iter().filter(|live| *live).count() as u64;
    let root = pages.read(reader.header.root)?;
    let (last_write, revision) = pages.revisions(&root)?;
    let version = pages.value(&root, "cluster", "clusterVersion")?;
    let version: Option<Version> =
        version.and_then(|text| String::from_utf8(text).ok()?.parse().ok());
    Ok(Database {
        file: info,
        seal,
        last_write,
        revision,
        keys,
        in_use,
        applied: pages.applied(&root)?,
        // A cluster starts at 3.0 and learns its version a moment later.
        line: version.map(Version::minor_line).filter(|line| line.minor > 0),
        auth_enabled: pages.auth_enabled(&root)?,
        auth_revision: pages.auth_revision(&root)?,
    })
}

/// The size and SHA-256 of any file.
fn checksum(file: &File) -> io::Result<SnapshotInfo> {
    let (mut hash, mut size) = (Hasher::default(), 0);
    each_chunk(file, |chunk| {
        hash.update(chunk);
        size += chunk.len() as u64;
    })?;
    Ok(SnapshotInfo { size, sha256: hash.hex() })
}

fn verified(file: &File) -> Result<(SnapshotInfo, String)> {
    let mut verifier = Verifier::default();
    each_chunk(file, |chunk| verifier.update(chunk))?;
    let seal = verifier.seal();
    Ok((verifier.finish().map_err(|_| DatabaseError::BadHash)?, seal))
}

fn each_chunk(file: &File, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 20, file);
    loop {
        let chunk = reader.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(());
        }
        take(chunk);
        reader.consume(length);
    }
}
