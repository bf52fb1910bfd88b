//! Reads many keys in pages that hurt no other client.

use super::{Client, Rpc};
use crate::proto::{RangeRequest, RangeResponse};
use crate::{Error, ErrorKind, KeyValue};

const PAGE_BYTES: u64 = 2 << 20;
const MOST_KEYS: u64 = 1000;
/// As the end of a range, this is past every key.
const NO_END: &[u8] = &[0];

impl Client {
    /// Gives this member's keys in their order, as of `revision`. With 0, each page is of the newest.
    pub async fn scan(
        &self,
        start: &[u8],
        end: &[u8],
        revision: i64,
        mut visit: impl FnMut(KeyValue),
    ) -> Result<(), Error> {
        // etcd counts the whole range for each page, and holds up writes meanwhile. So a page's
        // range ends with the keys that share the first `shared` bytes of its first one.
        let (mut next, mut shared, mut limit) = (start.to_vec(), 0, 16);
        loop {
            let nearer = past(next.get(..shared).unwrap_or(&next));
            let nearer = nearer.filter(|nearer| end == NO_END || **nearer < *end);
            let request = RangeRequest {
                key: next.clone(),
                end: nearer.clone().unwrap_or_else(|| end.into()),
                limit,
                revision,
                serializable: true,
                count_only: false,
            };
            let page: RangeResponse =
                match self.call(Rpc::Local("/etcdserverpb.KV/Range"), request).await {
                    Err(error) if error.kind == ErrorKind::TooLarge && limit > 1 => {
                        limit = limit.div_ceil(16);
                        continue;
                    }
                    page => page?,
                };
            let is_last = !page.more && nearer.is_none();
            if let (true, Some(first), Some(last)) =
                (page.more, page.entries.first(), page.entries.last())
            {
                let bytes = page.entries.iter().map(|entry| entry.key.len() + entry.value.len());
                let fitting = limit * PAGE_BYTES / bytes.sum::<usize>().max(1) as u64;
                limit = fitting.clamp(1, MOST_KEYS.min(limit * 4));
                shared =
                    first.key.iter().zip(&last.key).take_while(|(one, other)| one == other).count();
                next = [&last.key[..], &[0]].concat();
            } else if let Some(nearer) = nearer {
                (shared, next) = (nearer.len() - 1, nearer);
            }
            page.entries.into_iter().for_each(&mut visit);
            if is_last {
                return Ok(());
            }
        }
    }

    /// Fails if this member's history does not have that revision.
    pub async fn require_revision(&self, revision: i64) -> Result<(), Error> {
        let request = RangeRequest {
            key: vec![0],
            revision,
            serializable: true,
            count_only: true,
            ..Default::default()
        };
        self.send(Rpc::Local("/etcdserverpb.KV/Range"), request).await
    }
}

/// The first key after all that start with `prefix`.
fn past(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    let mut end = prefix.get(..=last)?.to_vec();
    *end.last_mut()? += 1;
    Some(end)
}
