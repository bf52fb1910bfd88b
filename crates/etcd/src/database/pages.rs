//! bbolt's format: two headers, and trees of pages.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::{DatabaseError, Result};

pub(super) const MAGIC: u32 = 0xED0C_DAED;
pub(super) const PAGE_HEADER: usize = 16;
pub(super) const ELEMENT: usize = 16;
pub(super) const BRANCH: u64 = 1;
pub(super) const LEAF: u64 = 2;
/// Both are far beyond what etcd writes, and keep a damaged file from taking all memory or time.
pub(super) const LARGEST_PAGE: u64 = 256 << 20;
pub(super) const DEEPEST_TREE: usize = 64;

/// The newer of the file's two headers.
pub(super) struct Header {
    pub page_size: u64,
    pub root: u64,
    /// How many pages have ever been used.
    pub pages: u64,
    pub is_big_endian: bool,
}

/// Gives the page with an ID.
pub(super) struct Pages<'a>(pub &'a dyn Fn(u64) -> Result<Vec<u8>>);

pub(super) enum Content<'a> {
    Value(&'a [u8]),
    /// The ID of its top page, a sequence number and, if the ID is 0, the page itself.
    Bucket(&'a [u8]),
    Child(u64),
}

type Pair = (Vec<u8>, Vec<u8>);

pub(super) fn number<const N: usize>(page: &[u8], at: usize) -> Result<u64> {
    number_in::<N>(page, page.get(at..).unwrap_or_default())
}

/// The number at the start of `field`. bbolt writes in its machine's byte order, which shows in
/// where a page has its flags.
pub(super) fn number_in<const N: usize>(page: &[u8], field: &[u8]) -> Result<u64> {
    let mut field = *field.first_chunk::<N>().ok_or(DatabaseError::BadPages)?;
    if page.get(8) != Some(&0) {
        field.reverse();
    }
    Ok(field.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn slice(bytes: &[u8], start: u64, length: u64) -> Result<&[u8]> {
    let range = usize::try_from(start).ok().zip(usize::try_from(start + length).ok());
    range.and_then(|(start, end)| bytes.get(start..end)).ok_or(DatabaseError::BadPages)
}

/// FNV-1a, which guards a header's fields.
pub(super) fn checksum(fields: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    fields.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

pub(super) fn read_header(file: &File, size: u64) -> Result<Header> {
    let header = |offset: u64| -> Result<[u8; 80]> {
        let mut header = [0; 80];
        file.read_exact_at(&mut header, offset).map_err(|_| DatabaseError::Truncated)?;
        Ok(header)
    };
    let first = match header(0) {
        _ if size == 0 => return Err(DatabaseError::Empty),
        Ok(first) if number::<4>(&first, 16)? == u64::from(MAGIC) => first,
        _ => return Err(DatabaseError::Foreign),
    };
    let page_size = number::<4>(&first, 24)?;
    let is_sound = |header: &[u8; 80]| {
        number::<8>(header, 72).is_ok_and(|sum| sum == checksum(&header[PAGE_HEADER..72]))
    };
    let headers = [first, header(page_size)?].into_iter().filter(is_sound);
    let newest =
        headers.max_by_key(|header| number::<8>(header, 64).ok()).ok_or(DatabaseError::BadPages)?;
    let pages = number::<8>(&newest, 56)?;
    if !(512..=LARGEST_PAGE).contains(&page_size) {
        return Err(DatabaseError::BadPages);
    }
    if pages.saturating_mul(page_size) > size {
        return Err(DatabaseError::Truncated);
    }
    Ok(Header { page_size, root: number::<8>(&newest, 32)?, pages, is_big_endian: newest[8] == 0 })
}

/// The keys of a page in their order, each with what it leads to.
pub(super) fn elements(page: &[u8]) -> Result<Vec<(&[u8], Content<'_>)>> {
    let is_leaf = number::<2>(page, 8)? & 2 != 0;
    let fields = if is_leaf { 4 } else { 0 };
    let element = |index: u64| {
        let element = PAGE_HEADER + ELEMENT * usize::try_from(index).unwrap_or(0);
        let start = element as u64 + number::<4>(page, element + fields)?;
        let key = slice(page, start, number::<4>(page, element + fields + 4)?)?;
        let content = match is_leaf {
            true => {
                let value =
                    slice(page, start + key.len() as u64, number::<4>(page, element + 12)?)?;
                let is_bucket = number::<4>(page, element)? & 1 != 0;
                if is_bucket { Content::Bucket(value) } else { Content::Value(value) }
            }
            false => Content::Child(number::<8>(page, element + 8)?),
        };
        Ok((key, content))
    };
    (0..number::<2>(page, 10)?).map(element).collect()
}

impl Pages<'_> {
    /// With the pages that it overflows into.
    pub(super) fn read(&self, id: u64) -> Result<Vec<u8>> {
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
    pub(super) fn bucket(&self, root: &[u8], name: &str) -> Result<Option<Vec<u8>>> {
        let Some((_, entry)) = self.find(root.to_vec(), Some(name.as_bytes()))? else {
            return Ok(None);
        };
        Ok(Some(match number_in::<8>(root, &entry)? {
            0 => entry.get(16..).ok_or(DatabaseError::BadPages)?.to_vec(),
            id => self.read(id)?,
        }))
    }

    /// The revision of the newest entry, and the one that the cluster was at.
    pub(super) fn revisions(&self, root: &[u8]) -> Result<(i64, i64)> {
        let main = |bytes: Vec<u8>| bytes.first_chunk().map_or(0, |main| i64::from_be_bytes(*main));
        let keys = self.bucket(root, "key")?.ok_or(DatabaseError::Foreign)?;
        let last_write = self.find(keys, None)?.map_or(0, |(key, _)| main(key));
        let compacted = self.value(root, "meta", "scheduledCompactRev")?.map_or(0, main);
        Ok((last_write, last_write.max(compacted).max(1)))
    }

    /// The last log entry that the database has applied.
    pub(super) fn applied(&self, root: &[u8]) -> Result<u64> {
        let Some(index) = self.value(root, "meta", "consistent_index")? else { return Ok(0) };
        index.try_into().map(u64::from_be_bytes).map_err(|_| DatabaseError::BadPages)
    }

    pub(super) fn value(&self, root: &[u8], bucket: &str, key: &str) -> Result<Option<Vec<u8>>> {
        let Some(bucket) = self.bucket(root, bucket)? else { return Ok(None) };
        Ok(self.find(bucket, Some(key.as_bytes()))?.map(|(_, value)| value))
    }

    pub(super) fn auth_enabled(&self, root: &[u8]) -> Result<bool> {
        Ok(self.value(root, "auth", "authEnabled")?.is_some_and(|flag| flag == [1]))
    }

    pub(super) fn auth_revision(&self, root: &[u8]) -> Result<Option<u64>> {
        let stored = self.value(root, "auth", "authRevision")?;
        Ok(stored.and_then(|bytes| bytes.try_into().ok()).map(u64::from_be_bytes))
    }

    /// The pair with this key, or with none given, the last.
    fn find(&self, mut page: Vec<u8>, wanted: Option<&[u8]>) -> Result<Option<Pair>> {
        for _ in 0..DEEPEST_TREE {
            let mut elements = elements(&page)?.into_iter();
            page = match elements.rfind(|(key, _)| wanted.is_none_or(|wanted| *key <= wanted)) {
                Some((_, Content::Child(id))) => self.read(id)?,
                Some((key, Content::Value(value) | Content::Bucket(value)))
                    if wanted.is_none_or(|wanted| key == wanted) =>
                {
                    return Ok(Some((key.to_vec(), value.to_vec())));
                }
                Some(_) | None => return Ok(None),
            };
        }
        Err(DatabaseError::BadPages)
    }
}
