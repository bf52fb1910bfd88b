//! Makes the database that a snapshot would have become after some more writes.
//!
//! No etcd takes part, so no lease runs out meanwhile, no limit on a request applies, and every key
//! keeps its revisions. The same input gives the same file.

use std::collections::BTreeMap;
use std::fs::File;

use prost::Message;

use super::live::{KEYS_IN_MEMORY, Visit, find_live};
use super::walk::{Item, Write};
use super::writer::Writer;
use super::{Reader, Result};
use crate::spool::Spool;
use crate::{Event, KeyValue, Lease};

type Pairs = BTreeMap<Vec<u8>, Vec<u8>>;

fn revision_key(main: i64, sub: i64) -> Vec<u8> {
    [&main.to_be_bytes()[..], b"_", &sub.to_be_bytes()].concat()
}

impl Reader {
    /// `events` are whole revisions, from the snapshot's next up to
    /// `revision`. `lifetimes` has each lease that they name. The result has no history, and no
    /// closing hash.
    pub fn replay(
        &self,
        events: &Spool<Event>,
        lifetimes: &BTreeMap<i64, Option<i64>>,
        revision: i64,
        out: &File,
    ) -> Result<()> {
        let history = |visit: Visit| {
            self.writes(visit)?;
            let (mut main, mut sub) = (0, 0);
            events.read()?.try_for_each(|event| {
                let Event { deletes, mut entry } = event?;
                (main, sub) =
                    (entry.mod_revision, if main == entry.mod_revision { sub + 1 } else { 0 });
                let mut revision = revision_key(main, sub);
                if deletes {
                    revision.push(b't');
                    entry = KeyValue { key: entry.key, ..KeyValue::default() };
                }
                visit(Write { revision: &revision, entry: &entry.encode_to_vec() })
            })
        };
        let mut kept = find_live(KEYS_IN_MEMORY, history)?;
        // etcd takes its revision from the last write, even if that is a deletion.
        kept.last_mut().into_iter().for_each(|last| *last = true);

        let (mut writer, mut kept) = (Writer::new(out, &self.header)?, kept.into_iter());
        history(&mut |write| match kept.next() {
            Some(true) => Ok(writer.put(write.revision, write.entry)?),
            _ => Ok(()),
        })?;
        writer.end_bucket(b"key")?;

        let mut buckets = self.other_buckets()?;
        let meta = buckets.entry(b"meta".into()).or_default();
        for name in ["scheduledCompactRev", "finishedCompactRev"] {
            meta.insert(name.into(), revision_key(revision, 0));
        }
        let leases = buckets.entry(b"lease".into()).or_default();
        for (&id, &seconds) in lifetimes {
            let key = id.to_be_bytes().to_vec();
            if seconds.is_some() || !leases.contains_key(&key) {
                let seconds = seconds.unwrap_or(Lease::UNKNOWN_SECONDS);
                leases.insert(key, Lease { id, seconds }.encode_to_vec());
            }
        }
        for (name, pairs) in buckets {
            pairs.iter().try_for_each(|(key, value)| writer.put(key, value))?;
            writer.end_bucket(&name)?;
        }
        Ok(writer.finish()?)
    }

    /// Members, users, leases and the like, which are small.
    pub(super) fn other_buckets(&self) -> Result<BTreeMap<Vec<u8>, Pairs>> {
        let mut buckets: Vec<(Vec<u8>, Pairs)> = Vec::new();
        self.walk(&mut |item| {
            match (item, buckets.last_mut()) {
                (Item::Bucket(name), _) if name != b"key" => {
                    buckets.push((name.into(), Pairs::new()))
                }
                (Item::Other(key, value), Some((_, pairs))) => {
                    _ = pairs.insert(key.into(), value.into())
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(buckets.into_iter().collect())
    }
}
