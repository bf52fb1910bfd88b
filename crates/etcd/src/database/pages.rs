//! bbolt's format: two headers, and trees of pages.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::{DatabaseError, Result};

const MAGIC: u32 = 0xED0C_DAED;
const PAGE_HEADER: usize = 16;
const ELEMENT: usize = 16;
/// Both are far beyond what etcd writes, and keep a damaged file from taking all memory or time.
pub(super) const LARGEST_PAGE: u64 = 64 << 20;
pub(super) const DEEPEST_TREE: usize = 64;

/// The newer of the file's two headers.
pub(super) struct Header {
    pub page_size: u64,
    pub root: u64,
    /// How many pages have ever been used.
    pub pages: u64,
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

pub(super) fn number<const N: usize>(bytes: &[u8], at: usize) -> Result<u64> {
    let field =
        bytes.get(at..).and_then(<[u8]>::first_chunk::<N>).ok_or(DatabaseError::BadPages)?;
    Ok(field.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn slice(bytes: &[u8], start: u64, length: u64) -> Result<&[u8]> {
    let range = usize::try_from(start).ok().zip(usize::try_from(start + length).ok());
    range.and_then(|(start, end)| bytes.get(start..end)).ok_or(DatabaseError::BadPages)
}

pub(super) fn read_header(file: &File, size: u64) -> Result<Header> {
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
    let pages = number::<8>(&newest, 40)?;
    if !(512..=LARGEST_PAGE).contains(&page_size) {
        return Err(DatabaseError::BadPages);
    }
    if pages.saturating_mul(page_size) > size {
        return Err(DatabaseError::Truncated);
    }
    Ok(Header { page_size, root: number::<8>(&newest, 16)?, pages })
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
        Ok(Some(match number::<8>(&entry, 0)? {
            0 => entry.get(16..).ok_or(DatabaseError::BadPages)?.to_vec(),
            id => self.read(id)?,
        }))
    }

    /// The pair with this key, or with none given, the last.
    pub(super) fn find(&self, mut page: Vec<u8>, wanted: Option<&[u8]>) -> Result<Option<Pair>> {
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
