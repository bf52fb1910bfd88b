//! Keys, their history, and the file that holds them.

use prost::Message;

use super::{Client, Rpc};
use crate::proto::{Empty, RangeRequest, RangeResponse};
use crate::{Error, ErrorKind};

/// A put with no value, a range and a deletion all start with these fields.
#[derive(Clone, Message)]
struct Range {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    end: Vec<u8>,
}

#[derive(Clone, Message)]
struct Compaction {
    #[prost(int64, tag = "1")]
    revision: i64,
    #[prost(bool, tag = "2")]
    physical: bool,
}

impl Client {
    /// Writes a key with an empty value.
    pub async fn touch(&self, key: &[u8]) -> Result<(), Error> {
        self.send(Rpc::Change("/etcdserverpb.KV/Put"), Range { key: key.into(), end: Vec::new() })
            .await
    }

    pub async fn keys(&self, start: &[u8], end: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let mut keys = Vec::new();
        self.scan(start, end, self.revision().await?, |entry| keys.push(entry.key)).await?;
        Ok(keys)
    }

    /// How many keys this member has at a revision. It counts them in its index, and reads no page.
    pub async fn count_keys(&self, revision: i64) -> Result<u64, Error> {
        let all = RangeRequest {
            key: vec![0],
            end: vec![0],
            revision,
            serializable: true,
            count_only: true,
            limit: 0,
        };
        Ok(self.call::<_, RangeResponse>(Rpc::Local("/etcdserverpb.KV/Range"), all).await?.count)
    }

    pub async fn delete(&self, start: &[u8], end: &[u8]) -> Result<(), Error> {
        self.send(
            Rpc::Change("/etcdserverpb.KV/DeleteRange"),
            Range { key: start.into(), end: end.into() },
        )
        .await
    }

    /// Drops the history before `revision`, and returns once this member has done so.
    pub async fn compact(&self, revision: i64) -> Result<(), Error> {
        match self
            .send(Rpc::Change("/etcdserverpb.KV/Compact"), Compaction { revision, physical: true })
            .await
        {
            Err(error) if error.kind == ErrorKind::Compacted => Ok(()),
            outcome => outcome,
        }
    }

    /// Rewrites this member's database, during which it serves nothing.
    pub async fn defragment(&self) -> Result<(), Error> {
        self.send(Rpc::Local("/etcdserverpb.Maintenance/Defragment"), Empty {}).await
    }
}
