//! Reads a snapshot, or a member's database file, without any etcd binary: whether it is whole,
//! and the few values that decide whether it can be restored. The file is in bbolt's format.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use provision_spec::{Line, Version};

use crate::SnapshotInfo;
use crate::hash::Hasher;
use crate::snapshot::Verifier;

const MAGIC: u32 = 0xED0C_DAED;
const PAGE_HEADER: usize = 16;
const ELEMENT: usize = 16;
/// Both are far beyond what etcd writes, and keep a damaged file from taking all memory or time.
const LARGEST_PAGE: u64 = 64 << 20;
const DEEPEST_TREE: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Database {
    pub file: SnapshotInfo,
    /// It ends in its own hash, as a snapshot does and a copied database file does not.
    pub sealed: bool,
    /// The revision of its newest key, from which a restore counts.
    pub last_write: i64,
    /// The revision that the cluster was at.
    pub revision: i64,
    /// The minor version that the cluster spoke.
    pub line: Option<Line>,
    pub auth_enabled: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is empty")]
    Empty,
    #[error("is not an etcd snapshot")]
    Foreign,
    #[error("is cut short")]
    Truncated,
    #[error("is damaged: it does not match the hash at its end")]
    BadHash,
    #[error("is damaged: its pages make no sense")]
    BadPages,
    #[error("has a page that was not fetched")]
    NotFetched(u64),
}

type Result<T> = std::result::Result<T, DatabaseError>;

pub fn inspect(path: &Path) -> Result<Database> {
    let file = provision_files::open_regular(path)?;
    let size = file.metadata()?.len();
    let (page_size, root) = read_header(&file, size)?;
    let pages = Pages(&|id| {
        let mut page = vec![0; usize::try_from(page_size.min(LARGEST_PAGE)).unwrap_or(0)];
        let read = file.read_exact_at(&mut page, id.saturating_mul(page_size));
        read.map(|()| page).map_err(|_| DatabaseError::BadPages)
    });
    // A database is whole pages, so 32 bytes more can only be the hash.
    let sealed = match size % 512 {
        0 => false,
        32 => true,
        _ => return Err(DatabaseError::Truncated),
    };
    let info = if sealed { verified(&file)? } else { checksum(&file)? };

    let root = pages.read(root)?;
    let value = |bucket: &str, key: Option<&str>| match pages.bucket(&root, bucket)? {
        Some(bucket) => pages.find(bucket, key.map(str::as_bytes)),
        None => Ok(None),
    };
    pages.bucket(&root, "key")?.ok_or(DatabaseError::Foreign)?;
    let revision = |bytes: Vec<u8>| bytes.first_chunk().map_or(0, |main| i64::from_be_bytes(*main));
    let last_write = value("key", None)?.map_or(0, |(key, _)| revision(key));
    let compacted = value("meta", Some("scheduledCompactRev"))?.map_or(0, |(_, at)| revision(at));
    let version = value("cluster", Some("clusterVersion"))?;
    let version: Option<Version> =
        version.and_then(|(_, text)| String::from_utf8(text).ok()?.parse().ok());
    Ok(Database {
        file: info,
        sealed,
        last_write,
        revision: last_write.max(compacted).max(1),
        // A cluster starts at 3.0 and learns its version a moment later.
        line: version.map(Version::minor_line).filter(|line| line.minor > 0),
        auth_enabled: value("auth", Some("authEnabled"))?.is_some_and(|(_, flag)| flag == [1]),
    })
}

/// What has been fetched of the database of a member that may be writing to it.
#[derive(Debug)]
pub struct Excerpt {
    root: u64,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Excerpt {
    pub fn new(root_page: Vec<u8>) -> Result<Self> {
        let root = number::<8>(&root_page, 0)?;
        Ok(Self { root, pages: [(root, root_page)].into() })
    }

    pub fn page_size(&self) -> u64 {
        self.pages.get(&self.root).map_or(0, |page| page.len() as u64)
    }

    pub fn add(&mut self, id: u64, page: Vec<u8>) {
        self.pages.insert(id, page);
    }

    /// The last log entry that the database has applied, or the page that it takes to go on.
    pub fn applied(&self) -> Result<u64> {
        let pages = Pages(&|id| self.page(id));
        let meta = pages.bucket(&pages.read(self.root)?, "meta")?.ok_or(DatabaseError::Foreign)?;
        let Some((_, index)) = pages.find(meta, Some(b"consistent_index"))? else { return Ok(0) };
        index.try_into().map(u64::from_be_bytes).map_err(|_| DatabaseError::BadPages)
    }

    fn page(&self, id: u64) -> Result<Vec<u8>> {
        self.pages.get(&id).cloned().ok_or(DatabaseError::NotFetched(id))
    }

    /// The JSON of each entry of the member list, or the page that it takes to go on.
    pub fn members(&self) -> Result<Vec<Vec<u8>>> {
        let pages = Pages(&|id| self.page(id));
        let bucket = pages.bucket(&pages.read(self.root)?, "members")?;
        let mut waiting = vec![bucket.ok_or(DatabaseError::Foreign)?];
        let mut members = Vec::new();
        for _ in 0..DEEPEST_TREE {
            let Some(page) = waiting.pop() else { return Ok(members) };
            for (_, content) in elements(&page)? {
                match content {
                    Content::Value(value) => members.push(value.to_vec()),
                    Content::Child(id) => waiting.push(pages.read(id)?),
                }
            }
        }
        Err(DatabaseError::BadPages)
    }
}

/// The size and SHA-256 of any file.
pub fn checksum(file: &File) -> io::Result<SnapshotInfo> {
    let (mut hash, mut size) = (Hasher::default(), 0);
    each_chunk(file, |chunk| {
        hash.update(chunk);
        size += chunk.len() as u64;
    })?;
    Ok(SnapshotInfo { size, sha256: hash.hex() })
}

fn verified(file: &File) -> Result<SnapshotInfo> {
    let mut verifier = Verifier::default();
    each_chunk(file, |chunk| verifier.update(chunk))?;
    verifier.finish().map_err(|_| DatabaseError::BadHash)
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

/// Gives the page with an ID.
struct Pages<'a>(&'a dyn Fn(u64) -> Result<Vec<u8>>);

enum Content<'a> {
    Value(&'a [u8]),
    Child(u64),
}

type Pair = (Vec<u8>, Vec<u8>);

fn number<const N: usize>(bytes: &[u8], at: usize) -> Result<u64> {
    let field =
        bytes.get(at..).and_then(<[u8]>::first_chunk::<N>).ok_or(DatabaseError::BadPages)?;
    Ok(field.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn slice(bytes: &[u8], start: u64, length: u64) -> Result<&[u8]> {
    let range = usize::try_from(start).ok().zip(usize::try_from(start + length).ok());
    range.and_then(|(start, end)| bytes.get(start..end)).ok_or(DatabaseError::BadPages)
}

/// The size of a page, and the root page of the newer of the file's two headers.
fn read_header(file: &File, size: u64) -> Result<(u64, u64)> {
    let header = |offset: u64| -> Result<[u8; 64]> {
        let mut header = [0; 64];
        file.read_exact_at(&mut header, offset + PAGE_HEADER as u64)
            .map_err(|_| DatabaseError::Truncated)?;
        Ok(header)
    };
    let first = match header(0) {
        _ if size == 0 => return Err(DatabaseError::Empty),
        Ok(first) if number::<4>(&first, 0)? == u64::from(MAGIC) => first,
        _ => return Err(DatabaseError::Foreign),
    };
    let page_size = number::<4>(&first, 8)?;
    let is_sound = |header: &[u8; 64]| {
        let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        number::<8>(header, 56)
            .is_ok_and(|sum| sum == header.iter().take(56).fold(0xcbf2_9ce4_8422_2325, fnv))
    };
    let headers = [first, header(page_size)?].into_iter().filter(is_sound);
    let newest =
        headers.max_by_key(|header| number::<8>(header, 48).ok()).ok_or(DatabaseError::BadPages)?;
    if number::<8>(&newest, 40)?.saturating_mul(page_size) > size {
        return Err(DatabaseError::Truncated);
    }
    Ok((page_size, number::<8>(&newest, 16)?))
}

/// The keys of a page in their order, each with what it leads to.
fn elements(page: &[u8]) -> Result<Vec<(&[u8], Content<'_>)>> {
    let is_leaf = number::<2>(page, 8)? & 2 != 0;
    let fields = if is_leaf { 4 } else { 0 };
    let element = |index: u64| {
        let element = PAGE_HEADER + ELEMENT * usize::try_from(index).unwrap_or(0);
        let start = element as u64 + number::<4>(page, element + fields)?;
        let key = slice(page, start, number::<4>(page, element + fields + 4)?)?;
        let content = match is_leaf {
            true => Content::Value(slice(
                page,
                start + key.len() as u64,
                number::<4>(page, element + 12)?,
            )?),
            false => Content::Child(number::<8>(page, element + 8)?),
        };
        Ok((key, content))
    };
    (0..number::<2>(page, 10)?).map(element).collect()
}

impl Pages<'_> {
    /// With the pages that it overflows into.
    fn read(&self, id: u64) -> Result<Vec<u8>> {
        let mut page = self.0(id)?;
        for overflow in 1..=number::<4>(&page, 12)? {
            if page.len() as u64 >= LARGEST_PAGE {
                return Err(DatabaseError::BadPages);
            }
            page.extend(self.0(id.saturating_add(overflow))?);
        }
        Ok(page)
    }

    /// The top page of a bucket. A small one is stored inside its own entry.
    fn bucket(&self, root: &[u8], name: &str) -> Result<Option<Vec<u8>>> {
        let Some((_, entry)) = self.find(root.to_vec(), Some(name.as_bytes()))? else {
            return Ok(None);
        };
        Ok(Some(match number::<8>(&entry, 0)? {
            0 => entry.get(16..).ok_or(DatabaseError::BadPages)?.to_vec(),
            id => self.read(id)?,
        }))
    }

    /// The pair with this key, or with none given, the last.
    fn find(&self, mut page: Vec<u8>, wanted: Option<&[u8]>) -> Result<Option<Pair>> {
        for _ in 0..DEEPEST_TREE {
            let mut elements = elements(&page)?.into_iter();
            page = match elements.rfind(|(key, _)| wanted.is_none_or(|wanted| *key <= wanted)) {
                Some((_, Content::Child(id))) => self.read(id)?,
                Some((key, Content::Value(value))) if wanted.is_none_or(|wanted| key == wanted) => {
                    return Ok(Some((key.to_vec(), value.to_vec())));
                }
                Some(_) | None => return Ok(None),
            };
        }
        Err(DatabaseError::BadPages)
    }
}
