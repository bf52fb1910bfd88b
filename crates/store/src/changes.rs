//! The changes between two marks, as one object holds them.

use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;
use provision_etcd::{Event, Lease};

use crate::names::Object;
use crate::{Error, FORMAT, Lineage, Mark};

const LARGEST_SLIP: i64 = 120_000;

/// What a follower has heard, and has yet to store.
pub struct Batch {
    pub lineage: Lineage,
    pub start: Mark,
    pub end: Mark,
    /// The seconds that each lease was granted for, unless it had ended.
    pub leases: BTreeMap<i64, Option<i64>>,
    /// Encoded as [`Changes`], which protobuf lets us append to.
    writes: Vec<u8>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Timed {
    /// When the follower heard of it.
    #[prost(int64, tag = "1")]
    pub time: i64,
    #[prost(message, required, tag = "2")]
    pub event: Event,
    /// It was written while the follower was away, at some time before `time`.
    #[prost(bool, tag = "3")]
    pub is_late: bool,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Changes {
    #[prost(uint32, tag = "1")]
    format: u32,
    /// The cluster's name and the object's own, so that one that was copied here is found out.
    #[prost(string, tag = "2")]
    name: String,
    /// Each is a [`Timed`]. They stay encoded, as one revision may delete a million keys.
    #[prost(bytes = "bytes", repeated, tag = "3")]
    writes: Vec<Bytes>,
    #[prost(message, repeated, tag = "4")]
    pub leases: Vec<Lease>,
}

#[derive(Clone, Message)]
struct Head {
    #[prost(uint32, tag = "1")]
    format: u32,
}

impl Batch {
    pub fn new(lineage: Lineage, start: Mark) -> Self {
        Self { lineage, start, end: start, leases: BTreeMap::new(), writes: Vec::new() }
    }

    /// `events` are whole revisions. With none, the cluster is known to be unchanged at `time`.
    /// Those up to the revision `found` were there before the follower was.
    pub fn add(&mut self, events: impl IntoIterator<Item = Event>, time: i64, found: i64) {
        // Times keep the order of revisions, unless a clock that was far ahead has been put right.
        if !(0..LARGEST_SLIP).contains(&(self.end.time - time)) {
            self.end.time = time;
        }
        for event in events {
            self.end.revision = event.entry.mod_revision;
            let write = Timed { time: self.end.time, is_late: self.end.revision <= found, event };
            let writes = vec![write.encode_to_vec().into()];
            self.writes.extend(Changes { writes, ..Changes::default() }.encode_to_vec());
        }
        if self.writes.is_empty() {
            self.start = self.end;
        }
    }

    pub fn size(&self) -> usize {
        self.writes.len()
    }

    /// The object's name and content, unless nothing has changed.
    pub(crate) fn encode(mut self, cluster: &str) -> Option<(String, Vec<u8>)> {
        let name = self.lineage.changes(self.start, self.end);
        let leases =
            self.leases.iter().filter_map(|(&id, &seconds)| Some(Lease { id, seconds: seconds? }));
        let changes = Changes {
            format: FORMAT,
            name: format!("{cluster}/{name}"),
            writes: Vec::new(),
            leases: leases.collect(),
        };
        (!self.writes.is_empty()).then(|| {
            self.writes.extend(changes.encode_to_vec());
            (name, self.writes)
        })
    }
}

impl Changes {
    /// Checks that they are what the object's name says, and leave no revision out.
    pub fn decode_as(
        bytes: Bytes,
        cluster: &str,
        lineage: Lineage,
        object: &Object,
    ) -> Result<Self, Error> {
        let damaged =
            |fault: &str| Error::Damaged { object: object.path.clone(), fault: fault.into() };
        let unreadable = |_| damaged("holds no changes");
        let Head { format } = Head::decode(&bytes[..]).map_err(unreadable)?;
        if format > FORMAT {
            return Err(Error::Newer { object: object.path.clone(), found: format, known: FORMAT });
        }
        let changes = Self::decode(bytes).map_err(unreadable)?;
        if changes.name != format!("{cluster}/{}", lineage.changes(object.start, object.end)) {
            return Err(damaged(&format!(
                "belongs elsewhere: it was written as {:?}",
                changes.name
            )));
        }
        let mut revisions = Vec::new();
        for write in &changes.writes {
            let revision = Timed::decode(&write[..]).map_err(unreadable)?.event.entry.mod_revision;
            revisions.extend((revisions.last() != Some(&revision)).then_some(revision));
        }
        match revisions.into_iter().eq(object.start.revision + 1..=object.end.revision) {
            true => Ok(changes),
            false => Err(damaged("leaves revisions out")),
        }
    }

    /// [`Self::decode_as`] has shown that each can be read.
    pub fn writes(&self) -> impl Iterator<Item = Timed> {
        self.writes.iter().flat_map(|write| Timed::decode(&write[..]))
    }
}

#[cfg(test)]
mod tests {
    use provision_etcd::KeyValue;
    use provision_plan::state::ClusterId;

    use super::*;

    const LINEAGE: Lineage = Lineage { cluster_id: ClusterId(1), epoch: 0 };

    fn fault(revisions: &[i64], read_as: &str, then: &[u8]) -> Option<String> {
        let mut batch = Batch::new(LINEAGE, Mark { revision: 1, time: 0 });
        let event = |&mod_revision| Event {
            deletes: false,
            entry: KeyValue { mod_revision, ..KeyValue::default() },
        };
        batch.add(revisions.iter().map(event), 5, 0);
        let (name, bytes) = batch.encode("prod").unwrap();
        let object = Object::parse(&name, 0, ".pb.zst").unwrap();
        Changes::decode_as([&bytes, then].concat().into(), read_as, LINEAGE, &object)
            .err()
            .map(|error| error.to_string())
    }

    #[test]
    fn changes_are_whole_and_our_own_and_of_a_known_format() {
        assert_eq!(fault(&[2, 2, 3], "prod", &[]), None);
        assert!(fault(&[2, 4], "prod", &[]).unwrap().ends_with("leaves revisions out"));
        assert!(fault(&[2], "test", &[]).unwrap().contains("belongs elsewhere"));
        // Of a field that comes twice, the last counts.
        assert!(
            fault(&[2], "prod", &Head { format: 2 }.encode_to_vec())
                .unwrap()
                .contains("has format 2")
        );
    }
}
