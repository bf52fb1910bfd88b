//! Writes that give way to anybody else's, and leases.

use prost::Message;

use super::{Client, Rpc};
use crate::{Error, Event, Lease};

const BY_MOD_REVISION: i32 = 2;

#[derive(Clone, Message)]
struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(bytes = "vec", tag = "3")]
    key: Vec<u8>,
    #[prost(int64, required, tag = "6")]
    mod_revision: i64,
}

/// With the key alone, it is also a deletion.
#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Put {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
    #[prost(int64, tag = "3")]
    lease: i64,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Operation {
    #[prost(message, optional, tag = "2")]
    put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    delete: Option<Put>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Transaction {
    #[prost(message, required, tag = "1")]
    compare: Compare,
    #[prost(message, required, tag = "2")]
    success: Operation,
}

#[derive(Clone, Message)]
struct Outcome {
    #[prost(bool, tag = "2")]
    succeeded: bool,
}

#[derive(Clone, Message)]
struct LeaseGrant {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int64, tag = "2")]
    id: i64,
}

#[derive(Clone, Message)]
struct Lifetime {
    #[prost(int64, tag = "4")]
    granted: i64,
}

impl Client {
    /// Writes only if the key still has the entry's `mod_revision`, which is 0 for a key that does
    /// not exist. Returns whether it had.
    pub async fn edit(&self, Event { deletes, entry }: Event) -> Result<bool, Error> {
        let compare = Compare {
            target: BY_MOD_REVISION,
            key: entry.key.clone(),
            mod_revision: entry.mod_revision,
        };
        let success = match deletes {
            true => Operation { put: None, delete: Some(Put { key: entry.key, ..Put::default() }) },
            false => Operation {
                put: Some(Put { key: entry.key, value: entry.value, lease: entry.lease }),
                delete: None,
            },
        };
        let outcome: Outcome = self
            .call(Rpc::Change("/etcdserverpb.KV/Txn"), Transaction { compare, success })
            .await?;
        Ok(outcome.succeeded)
    }

    /// A lease that exists stays as it is.
    pub async fn grant(&self, Lease { id, seconds }: Lease) -> Result<(), Error> {
        match self
            .send(Rpc::Change("/etcdserverpb.Lease/LeaseGrant"), LeaseGrant { seconds, id })
            .await
        {
            Err(error) if error.message.contains("lease already exists") => Ok(()),
            outcome => outcome,
        }
    }

    /// The seconds that a lease was granted for, unless it has ended.
    pub async fn lifetime(&self, id: i64) -> Result<Option<i64>, Error> {
        let rpc = Rpc::Read("/etcdserverpb.Lease/LeaseTimeToLive");
        let Lifetime { granted } = self.call(rpc, Lease { id, seconds: 0 }).await?;
        Ok((granted > 0).then_some(granted))
    }
}
