//! Visits every page and every key. bbolt has no checksums, and a snapshot's hash is taken of
//! whatever was sent, so only this shows that the file was not damaged before that.

use super::pages::{
    BRANCH, Content, DEEPEST_TREE, Header, LEAF, Pages, elements, number, number_in,
};
use super::{DatabaseError, Result};

/// Two numbers of eight bytes with a separator. A deletion has a `t` after them.
const REVISION: usize = 17;

pub(super) enum Item<'a> {
    /// What follows is in this bucket.
    Bucket(&'a [u8]),
    /// A put or a deletion. They come the oldest first.
    Write(Write<'a>),
    Other(&'a [u8], &'a [u8]),
}

#[derive(Clone, Copy)]
pub(super) struct Write<'a> {
    pub revision: &'a [u8],
    /// A [`KeyValue`](crate::KeyValue).
    pub entry: &'a [u8],
}

impl Write<'_> {
    pub fn deletes(self) -> bool {
        self.revision.len() > REVISION
    }
}

struct Walk<'a> {
    pages: &'a Pages<'a>,
    page_size: u64,
    visited: Vec<bool>,
    on_item: &'a mut dyn FnMut(Item) -> Result<()>,
}

/// Where the walk is in one bucket.
#[derive(Default)]
struct Bucket {
    holds_revisions: bool,
    last_key: Vec<u8>,
}

/// Returns the bytes of the pages that are in use.
pub(super) fn walk(
    pages: &Pages,
    header: &Header,
    on_item: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<u64> {
    let visited = vec![false; usize::try_from(header.pages).unwrap_or(0)];
    let mut walk = Walk { pages, page_size: header.page_size, visited, on_item };
    walk.tree(header.root, &mut Bucket::default(), 0)?;
    Ok(walk.visited.iter().filter(|visited| **visited).count() as u64 * header.page_size)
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
                    (self.on_item)(Item::Bucket(key))?;
                    let inner = &mut Bucket { holds_revisions: key == b"key", ..Bucket::default() };
                    match number_in::<8>(page, entry)? {
                        0 => self.page(entry.get(16..).unwrap_or_default(), inner, depth + 1)?,
                        id => self.tree(id, inner, depth + 1)?,
                    }
                }
                Content::Value(value) if bucket.holds_revisions => self.revision(key, value)?,
                Content::Value(value) => (self.on_item)(Item::Other(key, value))?,
            }
        }
        Ok(())
    }

    fn revision(&mut self, revision: &[u8], value: &[u8]) -> Result<()> {
        let mark = revision.get(REVISION..);
        require(revision.get(8) == Some(&b'_') && matches!(mark, Some(b"" | b"t")))?;
        (self.on_item)(Item::Write(Write { revision, entry: value }))
    }
}

fn require(holds: bool) -> Result<()> {
    holds.then_some(()).ok_or(DatabaseError::BadPages)
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::super::live::find_live;
    use super::*;
    use crate::KeyValue;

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
            (0, revision, KeyValue { key: key.into(), ..KeyValue::default() }.encode_to_vec())
        });
        let bucket = [3u64.to_le_bytes(), [0; 8]].concat();
        let root = leaf(2, &[(1, b"key".into(), bucket)]);
        [vec![0; 2 * SIZE], root, leaf(3, &Vec::from_iter(writes))].concat()
    }

    fn count(file: &[u8], in_memory: usize) -> Result<u64> {
        let page = |id| file.chunks(SIZE).nth(id as usize).map(Vec::from);
        let pages = Pages(&|id| page(id).ok_or(DatabaseError::BadPages));
        let header = Header { page_size: SIZE as u64, root: 2, pages: 4, is_big_endian: false };
        let live = find_live(in_memory, |visit| {
            walk(&pages, &header, &mut |item| match item {
                Item::Write(write) => visit(write),
                _ => Ok(()),
            })
            .map(drop)
        });
        Ok(live?.into_iter().filter(|live| *live).count() as u64)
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
