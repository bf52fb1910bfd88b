//! Keys as etcd sends and stores them.

use prost::Message;

/// The value may be a secret, and so this has no `Debug` that shows it.
#[derive(Clone, PartialEq, Eq, Message)]
#[prost(skip_debug)]
pub struct KeyValue {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub create_revision: i64,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    /// Zero for none.
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

/// One write. Those of a transaction share their `mod_revision`.
#[derive(Clone, PartialEq, Eq, Message)]
#[prost(skip_debug)]
pub struct Event {
    /// Upstream this is an enumeration, of which 1 is a deletion.
    #[prost(bool, tag = "1")]
    pub deletes: bool,
    #[prost(message, required, tag = "2")]
    pub entry: KeyValue,
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Lease {
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// The lifetime that it was granted with.
    #[prost(int64, tag = "2")]
    pub seconds: i64,
}

impl Lease {
    /// For a lease that had ended before anybody could ask for its lifetime.
    pub const UNKNOWN_SECONDS: i64 = 60;
}
