//! Reads from the head of a write-ahead log whose it is.

use prost::Message;

const METADATA: i64 = 1;

#[derive(Clone, PartialEq, Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Owner {
    #[prost(uint64, tag = "1")]
    pub member_id: u64,
    #[prost(uint64, tag = "2")]
    pub cluster_id: u64,
}

/// `head` is the start of any segment; 128 bytes are enough.
pub fn owner(mut head: &[u8]) -> Option<Owner> {
    loop {
        // A frame is its length in seven bytes, then a byte whose low bits count the padding.
        let (word, rest) = head.split_first_chunk::<8>()?;
        let word = u64::from_le_bytes(*word);
        let (length, padding) = (usize::try_from(word << 8 >> 8).ok()?, (word >> 56 & 7) as usize);
        let record = Record::decode(rest.get(..length)?).ok()?;
        if record.kind == METADATA {
            return Owner::decode(record.data.as_slice()).ok();
        }
        head = rest.get(length + padding..)?;
    }
}
