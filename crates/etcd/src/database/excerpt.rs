//! A few values of a database that stays on its host.

use std::collections::BTreeMap;

use super::pages::{Content, DEEPEST_TREE, Pages, elements, number};
use super::{DatabaseError, Result};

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
        pages.applied(&pages.read(self.root)?)
    }

    pub fn revision(&self) -> Result<i64> {
        let pages = Pages(&|id| self.page(id));
        Ok(pages.revisions(&pages.read(self.root)?)?.1)
    }

    /// Whether authentication is on, and the revision of the users and roles.
    pub fn auth(&self) -> Result<(bool, u64)> {
        let pages = Pages(&|id| self.page(id));
        let root = pages.read(self.root)?;
        let revision = pages.auth_revision(&root)?.ok_or(DatabaseError::Foreign)?;
        Ok((pages.auth_enabled(&root)?, revision))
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
                    Content::Bucket(_) => return Err(DatabaseError::BadPages),
                }
            }
        }
        Err(DatabaseError::BadPages)
    }
}
