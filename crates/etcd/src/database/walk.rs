//! Visits every page and every key. bbolt has no checksums, and a snapshot's hash is taken of
//! whatever was sent, so only this shows that the file was not damaged before that.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use prost::Message;

use super::pages::{Content, DEEPEST_TREE, Header, Pages, elements, number, number_in};
use super::{DatabaseError, Result};

/// About 30 MB. A database with more keys is walked several times, for a share of them each.
pub(super) const KEYS_IN_MEMORY: usize = 1_500_000;
const BRANCH: u64 = 1;
const LEAF: u64 = 2;
/// Two numbers of eight bytes with a separator. A deletion has a `t` after them.
const REVISION: usize = 17;

#[derive(Clone, Message)]
struct KeyValue {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
}

/// The keys that exist at the newest revision.
pub(super) fn count_keys(pages: &Pages, header: &Header, in_memory: usize) -> Result<u64> {
    count_in_shares(pages, header, in_memory, 1)
}

fn count_in_shares(pages: &Pages, header: &Header, in_memory: usize, shares: u64) -> Result<u64> {
    let (hasher, mut total) = (RandomState::new(), 0);
    for share in 0..shares {
        let (mut alive, mut overflowed) = (HashSet::new(), false);
        walk(pages, header, &mut |key, is_deleted| match hasher.hash_one(key) {
            hash if hash % shares != share => {}
            hash if is_deleted => _ = alive.remove(&hash),
            _ if alive.len() >= in_memory => overflowed = true,
            hash => _ = alive.insert(hash),
        })?;
        if overflowed {
            return count_in_shares(pages, header, in_memory, shares * 4);
        }
        total += alive.len() as u64;
    }
    Ok(total)
}

struct Walk<'a> {
    pages: &'a Pages<'a>,
    page_size: u64,
    visited: Vec<bool>,
    /// Is told of each put and deletion, the oldest first.
    on_write: &'a mut dyn FnMut(&[u8], bool),
}

/// Where the walk is in one bucket.
#[derive(Default)]
struct Bucket {
    holds_revisions: bool,
    last_key: Vec<u8>,
}

fn walk(pages: &Pages, header: &Header, on_write: &mut dyn FnMut(&[u8], bool)) -> Result<()> {
    let visited = vec![false; usize::try_from(header.pages).unwrap_or(0)];
    let mut walk = Walk { pages, page_size: header.page_size, visited, on_write };
    walk.tree(header.root, &mut Bucket::default(), 0)
}

impl Walk<'_> {
    fn tree(&mut self, id: u64, bucket: &mut Bucket, depth: usize) -> Result<()> {
        self.visit(id, bucket, depth).map_err(|error| match error {
            DatabaseError::BadPages => DatabaseError::BadPage(id),
            other => other,
        })
    }

    fn visit(&mut self, id: u64, bucket: &mut Bucket, depth: usize) -> Result<()> {
        let page = self.pages.read(id)?;
        require(number::<8>(&page, 0)? == id)?;
        for part in id..id + page.len() as u64 / self.page_size {
            let visited = usize::try_from(part).ok().and_then(|part| self.visited.get_mut(part));
            require(visited.is_some_and(|visited| !std::mem::replace(visited, true)))?;
        }
        self.page(&page, bucket, depth)
    }

    fn page(&mut self, page: &[u8], bucket: &mut Bucket, depth: usize) -> Result<()> {
        let (kind, elements) = (number::<2>(page, 8)?, elements(page)?);
        require(
            depth < DEEPEST_TREE && (kind == LEAF || (kind == BRANCH && !elements.is_empty())),
        )?;
        for (key, content) in elements {
            if kind == LEAF {
                require(*key > *bucket.last_key)?;
                key.clone_into(&mut bucket.last_key);
            }
            match content {
                Content::Child(id) => self.tree(id, bucket, depth + 1)?,
                Content::Bucket(entry) => {
                    let inner = &mut Bucket { holds_revisions: key == b"key", ..Bucket::default() };
                    match number_in::<8>(page, entry)? {
                        0 => self.page(entry.get(16..).unwrap_or_default(), inner, depth + 1)?,
                        id => self.tree(id, inner, depth + 1)?,
                    }
                }
                Content::Value(value) if bucket.holds_revisions => self.revision(key, value)?,
                Content::Value(_) => {}
            }
        }
        Ok(())
    }

    fn revision(&mut self, revision: &[u8], value: &[u8]) -> Result<()> {
        let mark = revision.get(REVISION..);
        require(revision.get(8) == Some(&b'_') && matches!(mark, Some(b"" | b"t")))?;
        let KeyValue { key } = KeyValue::decode(value).map_err(|_| DatabaseError::BadPages)?;
        // A restore that moves the revision forward leaves an entry without a key.
        if !key.is_empty() {
            (self.on_write)(&key, mark == Some(b"t"));
        }
        Ok(())
    }
}

fn require(holds: bool) -> Result<()> {
    holds.then_some(()).ok_or(DatabaseError::BadPages)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 4096;

    /// Each element is its flags, a key and a value.
    fn leaf(id: u64, elements: &[(u32, Vec<u8>, Vec<u8>)]) -> Vec<u8> {
        let count = elements.len() as u16;
        let mut page = [&id.to_le_bytes()[..], &[2, 0], &count.to_le_bytes(), &[0; 4]].concat();
        let mut data = Vec::new();
        for (index, (flags, key, value)) in elements.iter().enumerate() {
            let offset = (elements.len() - index) * 16 + data.len();
            let fields = [*flags, offset as u32, key.len() as u32, value.len() as u32];
            page.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
            data.extend([key.as_slice(), value].concat());
        }
        page.extend(data);
        page.resize(SIZE, 0);
        page
    }

    /// Each word puts the key of that name, or with a `-` before it, deletes it.
    fn database(writes: &str) -> Vec<u8> {
        let writes = (1u64..).zip(writes.split(' ')).map(|(revision, word)| {
            let (key, mark) = word.strip_prefix('-').map_or((word, ""), |key| (key, "t"));
            let revision = [&revision.to_be_bytes()[..], b"_", &[0; 8], mark.as_bytes()].concat();
            (0, revision, KeyValue { key: key.into() }.encode_to_vec())
        });
        let bucket = [3u64.to_le_bytes(), [0; 8]].concat();
        let root = leaf(2, &[(1, b"key".into(), bucket)]);
        [vec![0; 2 * SIZE], root, leaf(3, &Vec::from_iter(writes))].concat()
    }

    fn count(file: &[u8], in_memory: usize) -> Result<u64> {
        let page = |id| file.chunks(SIZE).nth(id as usize).map(Vec::from);
        let pages = Pages(&|id| page(id).ok_or(DatabaseError::BadPages));
        count_keys(&pages, &Header { page_size: SIZE as u64, root: 2, pages: 4 }, in_memory)
    }

    #[test]
    fn the_count_is_of_the_keys_that_exist_however_little_memory_there_is() {
        let file = database("a b c a -b d e -f f -c g");
        assert_eq!([100, 2].map(|in_memory| count(&file, in_memory).unwrap()), [5, 5]);
    }

    #[test]
    fn a_big_endian_machine_writes_the_same_database() {
        let mut file = database("a");
        let fields = [0..8, 8..10, 10..12, 12..16, 16..20, 20..24, 24..28, 28..32];
        for page in file.chunks_mut(SIZE) {
            fields.iter().for_each(|field| page[field.clone()].reverse());
        }
        file[2 * SIZE + 35..][..8].reverse();
        assert_eq!(count(&file, 100).unwrap(), 1);
    }

    #[test]
    fn a_page_that_is_zeroed_misplaced_or_part_of_a_circle_is_named() {
        let damaged = |at: usize, bytes: &[u8]| {
            let mut file = database("a b");
            file[at..at + bytes.len()].copy_from_slice(bytes);
            count(&file, 100).unwrap_err().to_string()
        };
        let (keys, first_key) = (3 * SIZE, 3 * SIZE + 48);
        for (at, bytes) in
            [(keys, &[0; SIZE][..]), (keys, &[9]), (first_key, &[9]), (first_key + 17, &[0])]
        {
            assert!(damaged(at, bytes).contains("its page 3 "), "at {at}");
        }
        assert!(damaged(2 * SIZE + 32 + 3, &[2]).contains("its page 2 "));
    }
}
