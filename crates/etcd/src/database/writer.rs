//! Writes a bbolt file from front to back, out of pairs that come in order.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use super::pages::{BRANCH, ELEMENT, Header, LEAF, MAGIC, PAGE_HEADER, checksum};

const META: u64 = 4;
const FREELIST: u64 = 16;
const VERSION: u64 = 2;
/// Large values share a run of pages, or each would waste the rest of its last one.
const LEAST_IN_A_LEAF: usize = 4;
const MOST_CHILDREN: usize = 100;

pub(super) struct Writer<'a> {
    out: BufWriter<&'a File>,
    /// Gives the page size and the byte order.
    model: &'a Header,
    next_page: u64,
    leaf: Vec<(Vec<u8>, Vec<u8>)>,
    leaf_size: usize,
    /// The first key and the ID of each leaf of the bucket so far.
    leaves: Vec<(Vec<u8>, u64)>,
    buckets: Vec<(Vec<u8>, u64)>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, model: &'a Header) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 20, file);
        out.seek(SeekFrom::Start(2 * model.page_size))?;
        let (leaf, leaves, buckets) = Default::default();
        let mut writer =
            Self { out, model, next_page: 2, leaf, leaf_size: PAGE_HEADER, leaves, buckets };
        writer.page(FREELIST, 0, &[])?;
        Ok(writer)
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let size = ELEMENT + key.len() + value.len();
        let room = self.leaf_size.next_multiple_of(self.model.page_size as usize) - self.leaf_size;
        if size > room && self.leaf.len() >= LEAST_IN_A_LEAF {
            self.end_leaf(0)?;
        }
        self.leaf_size += size;
        self.leaf.push((key.into(), value.into()));
        Ok(())
    }

    /// Makes a bucket of the pairs since the last one.
    pub fn end_bucket(&mut self, name: &[u8]) -> io::Result<()> {
        let mut top = self.end_leaf(0)?;
        let mut level = std::mem::take(&mut self.leaves);
        while level.len() > 1 {
            let (children, branches) = (level.len(), level.len().div_ceil(MOST_CHILDREN));
            let mut below = std::mem::take(&mut level).into_iter();
            // They are shared out evenly, as bbolt cannot rebalance a branch that has one child.
            for branch in 0..branches {
                let own = Vec::from_iter(below.by_ref().take((children + branch) / branches));
                let (mut body, mut offset) = (Vec::new(), own.len() * ELEMENT);
                for (key, id) in &own {
                    body.extend(self.fields(&[
                        (4, offset as u64),
                        (4, key.len() as u64),
                        (8, *id),
                    ]));
                    offset = offset + key.len() - ELEMENT;
                }
                body.extend(own.iter().flat_map(|(key, _)| key));
                top = self.page(BRANCH, own.len(), &body)?;
                level.extend(own.into_iter().next().map(|(key, _)| (key, top)));
            }
        }
        self.buckets.push((name.into(), top));
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.buckets.sort();
        let buckets = self
            .buckets
            .iter()
            .map(|(name, top)| (name.clone(), self.fields(&[(8, *top), (8, 0)])));
        self.leaf = buckets.collect();
        let root = self.end_leaf(1)?;
        let (pages, page_size) = (std::mem::take(&mut self.next_page), self.model.page_size);
        self.out.rewind()?;
        for transaction in 0..2 {
            let format = [(4, MAGIC.into()), (4, VERSION), (4, page_size), (4, 0)];
            let places = [(8, root), (8, 0), (8, 2), (8, pages), (8, transaction)];
            let mut body = [self.fields(&format), self.fields(&places)].concat();
            body.extend(self.fields(&[(8, checksum(&body))]));
            self.page(META, 0, &body)?;
        }
        self.out.flush()
    }

    /// `flags` is 1 where the values are buckets.
    fn end_leaf(&mut self, flags: u64) -> io::Result<u64> {
        let pairs = std::mem::take(&mut self.leaf);
        let (mut body, mut offset) = (Vec::with_capacity(self.leaf_size), pairs.len() * ELEMENT);
        for (key, value) in &pairs {
            let sizes = [offset, key.len(), value.len()].map(|size| (4, size as u64));
            body.extend(self.fields(&[(4, flags)]));
            body.extend(self.fields(&sizes));
            offset = offset + key.len() + value.len() - ELEMENT;
        }
        for (key, value) in &pairs {
            body.extend_from_slice(key);
            body.extend_from_slice(value);
        }
        let id = self.page(LEAF, pairs.len(), &body)?;
        self.leaves.extend(pairs.into_iter().next().map(|(key, _)| (key, id)));
        self.leaf_size = PAGE_HEADER;
        Ok(id)
    }

    fn page(&mut self, kind: u64, count: usize, body: &[u8]) -> io::Result<u64> {
        let (id, size) = (self.next_page, (PAGE_HEADER + body.len()) as u64);
        let pages = size.div_ceil(self.model.page_size);
        let header = self.fields(&[(8, id), (2, kind), (2, count as u64), (4, pages - 1)]);
        let padding = vec![0; (pages * self.model.page_size - size) as usize];
        [&header, body, &padding].into_iter().try_for_each(|part| self.out.write_all(part))?;
        self.next_page += pages;
        Ok(id)
    }

    /// Each is a width in bytes, and a number.
    fn fields(&self, fields: &[(usize, u64)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &(width, number) in fields {
            match self.model.is_big_endian {
                true => bytes.extend(number.to_be_bytes().iter().skip(8 - width)),
                false => bytes.extend(number.to_le_bytes().iter().take(width)),
            }
        }
        bytes
    }
}
