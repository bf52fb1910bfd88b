//! What was done to a host's disk, read from the layers of its overlay.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// What booting, logging in and sudo write by themselves.
const VOLATILE: [&str; 4] = ["/run", "/var/log", "/var/lib/sudo", "/var/lib/systemd/random-seed"];
/// The `PrivateTmp=` folders of units, in `/tmp` and `/var/tmp`.
const PRIVATE_TMP: &str = "systemd-private-";

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file. A member's host has 200 MB of them, which a SHA-256 would take seconds over.
    File { size: u64, crc32: u32 },
    /// A folder. What it holds has entries of its own.
    Directory,
    /// A symbolic link.
    Link { target: PathBuf },
    /// A socket, pipe or device.
    Special,
    /// Nothing, where a fresh host has something. Mode and owner are zero.
    Removed,
}

/// A path's content, mode and owner.
#[derive(Clone, PartialEq, Eq)]
pub struct FileState {
    pub kind: Kind,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl fmt::Debug for FileState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o} {}:{} {:?}", self.mode, self.uid, self.gid, self.kind)
    }
}

/// An entry with the traces that any write leaves. Times are seconds and nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamped {
    pub entry: FileState,
    pub inode: u64,
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

const REMOVED: FileState = FileState { kind: Kind::Removed, mode: 0, uid: 0, gid: 0 };

pub(crate) fn differences(disk: &Path) -> Result<BTreeMap<PathBuf, FileState>> {
    let mut differences = BTreeMap::new();
    for (path, Stamped { entry, .. }) in stamps(disk)? {
        let before = inspect(&in_layer(disk, "pristine", &path))?.map(|before| before.entry);
        if before.unwrap_or(REMOVED) != entry {
            differences.insert(path, entry);
        }
    }
    Ok(differences)
}

pub(crate) fn stamps(disk: &Path) -> Result<BTreeMap<PathBuf, Stamped>> {
    let mut found = BTreeMap::new();
    let mut pending = vec![PathBuf::from("/")];
    while let Some(path) = pending.pop() {
        // The merged view resolves whiteouts and folders that were deleted and made again.
        let Some(stamped) = inspect(&in_layer(disk, "root", &path))? else {
            found.insert(
                path,
                Stamped { entry: REMOVED, inode: 0, modified: (0, 0), changed: (0, 0) },
            );
            continue;
        };
        if stamped.entry.kind == Kind::Directory {
            let list = |layer| names(&in_layer(disk, layer, &path));
            let touched = &list("upper")? | &(&list("pristine")? - &list("root")?);
            pending.extend(
                touched.iter().map(|name| path.join(name)).filter(|path| !is_volatile(path)),
            );
        }
        found.insert(path, stamped);
    }
    Ok(found)
}

fn is_volatile(path: &Path) -> bool {
    VOLATILE.iter().any(|volatile| path == Path::new(volatile))
        || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PRIVATE_TMP))
}

fn in_layer(disk: &Path, layer: &str, path: &Path) -> PathBuf {
    disk.join(layer).join(path.strip_prefix("/").unwrap_or(path))
}

/// The names in a folder; none if `dir` is something else, such as a link to one.
fn names(dir: &Path) -> Result<BTreeSet<OsString>> {
    let list = || {
        if !fs::symlink_metadata(dir)?.is_dir() {
            return Ok(BTreeSet::new());
        }
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect()
    };
    Ok(unless_absent(dir, list())?.unwrap_or_default())
}

fn inspect(path: &Path) -> Result<Option<Stamped>> {
    let stamped = fs::symlink_metadata(path).and_then(|meta| {
        let kind = kind(path, &meta)?;
        Ok(Stamped {
            entry: FileState { kind, mode: meta.mode() & 0o7777, uid: meta.uid(), gid: meta.gid() },
            inode: meta.ino(),
            modified: (meta.mtime(), meta.mtime_nsec()),
            changed: (meta.ctime(), meta.ctime_nsec()),
        })
    });
    unless_absent(path, stamped)
}

/// A running host may delete a file while we read it, so absence is never an error.
fn unless_absent<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn kind(path: &Path, meta: &Metadata) -> io::Result<Kind> {
    Ok(if meta.is_dir() {
        Kind::Directory
    } else if meta.is_symlink() {
        Kind::Link { target: fs::read_link(path)? }
    } else if meta.is_file() {
        Kind::File { size: meta.len(), crc32: crc32(path)? }
    } else {
        Kind::Special
    })
}

fn crc32(path: &Path) -> io::Result<u32> {
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.finalize());
        }
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}
