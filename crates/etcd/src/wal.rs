//! Reads a write-ahead log: whose it is, and how far it has come.

use crc::{CRC_32_ISCSI, Crc};
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

static CHECKSUM: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
const METADATA: i64 = 1;
const ENTRY: i64 = 2;
const STATE: i64 = 3;
/// It heads each segment, with the checksum that the one before ended on.
const SEED: i64 = 4;
const SNAPSHOT: i64 = 5;
/// The fields of a request that change keys, leases, users, roles, or whether authentication is on.
const WRITES: [u32; 16] =
    [4, 5, 6, 8, 9, 1000, 1011, 1100, 1101, 1103, 1104, 1105, 1200, 1201, 1203, 1204];
/// Only a request of the v3 API has it.
const HEADER: u32 = 100;
const V2_METHODS: [&str; 4] = ["PUT", "POST", "DELETE", "QGET"];
/// Far above etcd's largest request, so only a damaged length is taken for one beyond it.
const LARGEST_RECORD: usize = 64 << 20;

#[derive(Clone, PartialEq, Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    /// Of the data of all records so far.
    #[prost(uint32, tag = "2")]
    checksum: u32,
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

#[derive(Clone, Copy, PartialEq, Message)]
struct HardState {
    #[prost(uint64, tag = "1")]
    term: u64,
    #[prost(uint64, tag = "2")]
    vote: u64,
    #[prost(uint64, tag = "3")]
    committed: u64,
}

#[derive(Clone, PartialEq, Message)]
struct LogEntry {
    #[prost(uint64, tag = "2")]
    term: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
    #[prost(bytes = "vec", tag = "4")]
    data: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct V2Request {
    #[prost(string, tag = "2")]
    method: String,
    #[prost(string, tag = "3")]
    path: String,
}

#[derive(Clone, PartialEq, Message)]
struct Snapshot {
    #[prost(uint64, tag = "1")]
    index: u64,
}

enum Frame<'a> {
    Record(Record, &'a [u8]),
    Incomplete,
    /// The zeros of preallocated space, or a write that a crash has torn.
    End,
}

/// A frame is its length in seven bytes, a byte whose low bits count its padding, and a record.
fn frame(bytes: &[u8]) -> Frame<'_> {
    let Some((word, rest)) = bytes.split_first_chunk::<8>() else { return Frame::Incomplete };
    let word = u64::from_le_bytes(*word);
    let (length, padding) =
        (usize::try_from(word << 8 >> 8).unwrap_or(usize::MAX), (word >> 56 & 7) as usize);
    if length == 0 || length > LARGEST_RECORD {
        return Frame::End;
    }
    let Some((record, rest)) = rest.get(..length).zip(rest.get(length + padding..)) else {
        return Frame::Incomplete;
    };
    Record::decode(record).map_or(Frame::End, |record| Frame::Record(record, rest))
}

/// `head` is the start of any segment; 128 bytes are enough.
pub fn owner(mut head: &[u8]) -> Option<Owner> {
    while let Frame::Record(record, rest) = frame(head) {
        if record.kind == METADATA {
            return Owner::decode(record.data.as_slice()).ok();
        }
        head = rest;
    }
    None
}

/// Enough of a log entry to find it in another member's log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub index: u64,
    /// Of its term and content. A damaged entry has none.
    pub checksum: Option<u32>,
    pub is_write: bool,
}

/// The point up to which every record is sound.
#[derive(Debug, Clone, Copy, Default)]
pub struct SoundPart {
    pub bytes: u64,
    pub last: u64,
    checksum: u32,
    state: HardState,
}

/// Follows one segment of a log, which is fed to it piece by piece.
#[derive(Debug, Default)]
pub struct Position {
    /// The last entry that the member knew to be committed.
    pub committed: u64,
    pub last: u64,
    pub last_term: u64,
    /// In order, without those that a later leader has overwritten.
    pub entries: Vec<Entry>,
    pub sound: SoundPart,
    /// The last entry that is a request to the v2 API's keys.
    pub last_v2_request: Option<u64>,
    /// A record does not match its checksum. Those after it can still be read.
    pub has_bad_record: bool,
    /// The records stop making sense in a way that no crash explains, so their end is unknown.
    pub has_hole: bool,
    checksum: u32,
    has_owner: bool,
    ended: bool,
    unread: Vec<u8>,
}

impl Position {
    /// A segment's name ends in the index of its first entry.
    pub fn at_start_of(segment: &str) -> Self {
        let first = segment
            .strip_suffix(".wal")
            .and_then(|name| u64::from_str_radix(name.rsplit('-').next()?, 16).ok());
        Self { last: first.unwrap_or(0).saturating_sub(1), ..Self::default() }
    }

    /// Whether the segment began as every segment does.
    pub fn is_a_log(&self) -> bool {
        self.has_owner
    }

    /// Returns whether the records go on after this piece. Later pieces can still show a hole.
    pub fn feed(&mut self, piece: &[u8]) -> bool {
        if self.ended {
            self.has_hole |= holds_later_writes(piece);
            return false;
        }
        let bytes = [std::mem::take(&mut self.unread).as_slice(), piece].concat();
        let mut bytes = bytes.as_slice();
        loop {
            let (record, rest) = match frame(bytes) {
                Frame::Record(record, rest) => (record, rest),
                Frame::End => {
                    (self.ended, self.has_hole) = (true, holds_later_writes(bytes));
                    return false;
                }
                Frame::Incomplete => {
                    self.unread = bytes.to_vec();
                    return !piece.is_empty();
                }
            };
            let data = record.data.as_slice();
            let is_sound =
                record.kind == SEED || record.checksum == checksum_after(self.checksum, data);
            if !is_sound && may_be_torn(data) && !holds_later_writes(rest) {
                self.ended = true;
                return false;
            }
            self.checksum = record.checksum;
            self.has_bad_record |= !is_sound;
            match record.kind {
                ENTRY => self.follow(LogEntry::decode(data).ok().filter(|_| is_sound)),
                _ if !is_sound => {}
                METADATA => self.has_owner = true,
                STATE => HardState::decode(data).into_iter().for_each(|state| self.note(state)),
                SNAPSHOT => {
                    self.last =
                        Snapshot::decode(data).map_or(0, |snapshot| snapshot.index).max(self.last)
                }
                _ => {}
            }
            if !self.has_bad_record {
                self.sound.bytes += (bytes.len() - rest.len()) as u64;
                (self.sound.last, self.sound.checksum) = (self.last, self.checksum);
            }
            bytes = rest;
        }
    }

    fn note(&mut self, state: HardState) {
        self.committed = state.committed;
        if self.entries.is_empty() {
            self.last_term = state.term;
        }
        if !self.has_bad_record && state.term >= self.sound.state.term {
            self.sound.state = state;
        }
    }

    /// An entry that is damaged is taken to be the next, and a write.
    fn follow(&mut self, entry: Option<LogEntry>) {
        let Some(LogEntry { term, index, data }) = entry else {
            self.last = self.last.saturating_add(1);
            return self.entries.push(Entry { index: self.last, checksum: None, is_write: true });
        };
        (self.last, self.last_term) = (index, term);
        if !self.has_bad_record && term > self.sound.state.term {
            self.sound.state = HardState { term, vote: 0, ..self.sound.state };
        }
        let is_write = is_write(&data);
        let checksum = Some(checksum_after(CHECKSUM.checksum(&term.to_le_bytes()), &data));
        self.entries.truncate(self.entries.partition_point(|earlier| earlier.index < index));
        self.entries.push(Entry { index, checksum, is_write });
        if V2Request::decode(data.as_slice()).is_ok_and(|request| {
            V2_METHODS.contains(&request.method.as_str()) && request.path.starts_with("/1")
        }) {
            self.last_v2_request = Some(index);
        }
    }
}

impl SoundPart {
    /// The record that, put right after this part, marks all of it as committed. That is what its
    /// member would bring about by winning an election.
    pub fn committing_record(&self) -> Vec<u8> {
        let data = HardState { committed: self.last, ..self.state }.encode_to_vec();
        framed(&Record { kind: STATE, checksum: checksum_after(self.checksum, &data), data })
    }
}

fn is_write(mut request: &[u8]) -> bool {
    let fields = std::iter::from_fn(|| {
        let (tag, kind) = decode_key(&mut request).ok()?;
        skip_field(kind, tag, &mut request, DecodeContext::default()).ok().map(|()| tag)
    });
    let fields: Vec<_> = fields.collect();
    fields.contains(&HEADER) && fields.iter().any(|field| WRITES.contains(field))
}

fn framed(record: &Record) -> Vec<u8> {
    let record = record.encode_to_vec();
    let padding = record.len().wrapping_neg() % 8;
    let word = record.len() as u64 | if padding > 0 { (0x80 | padding as u64) << 56 } else { 0 };
    [&word.to_le_bytes()[..], &record, &vec![0; padding]].concat()
}

fn checksum_after(before: u32, data: &[u8]) -> u32 {
    // This undoes the last two steps of the calculation that gave `before`.
    let mut digest = CHECKSUM.digest_with_initial((!before).reverse_bits());
    digest.update(data);
    digest.finalize()
}

/// A crash leaves whole sectors unwritten, and so zeros in the midst of a record or at its end.
fn may_be_torn(data: &[u8]) -> bool {
    data.ends_with(&[0]) || data.split(|byte| *byte != 0).any(|zeros| zeros.len() >= 512)
}

/// Whether several of raft's states follow. A crash tears only the last write, which has one.
fn holds_later_writes(bytes: &[u8]) -> bool {
    // Frames start at multiples of eight, and a state's is short.
    let starts = (0..bytes.len()).step_by(8).filter_map(|start| bytes.get(start..));
    let short = starts.filter(|rest| rest.get(1..7) == Some(&[0; 6]));
    let mut states = short
        .filter(|rest| matches!(frame(rest), Frame::Record(record, _) if record.kind == STATE));
    states.nth(1).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a seed before it, so that frames can be joined in any order.
    fn framed(kind: i64, content: &impl Message) -> Vec<u8> {
        let data = content.encode_to_vec();
        let seed = Record { kind: SEED, checksum: CHECKSUM.checksum(b"before"), data: Vec::new() };
        let checksum = CHECKSUM.checksum(&[b"before", data.as_slice()].concat());
        [super::framed(&seed), super::framed(&Record { kind, checksum, data })].concat()
    }

    /// It reads as a state, and as an entry.
    fn at(index: u64) -> HardState {
        HardState { term: 0, vote: 0, committed: index }
    }

    fn read(log: &[u8]) -> Position {
        let mut position = Position::default();
        log.chunks(4096).for_each(|piece| _ = position.feed(piece));
        position
    }

    fn writes(indexes: std::ops::Range<u64>) -> Vec<u8> {
        let write = |index| [framed(ENTRY, &at(index)), framed(STATE, &at(index))];
        indexes.flat_map(write).flatten().collect()
    }

    #[test]
    fn zeros_in_the_midst_of_a_log_are_a_hole_and_a_torn_last_write_is_none() {
        let head = framed(METADATA, &Owner { member_id: 1, cluster_id: 2 });
        for zeros in [512, 8192] {
            let holed = [head.clone(), writes(1..5), vec![0; zeros], writes(30..35)].concat();
            assert!(read(&holed).has_hole);
            let torn = [head.clone(), writes(1..5), vec![0; zeros], writes(5..6)].concat();
            assert!(!read(&torn).has_hole && read(&torn).is_a_log());
        }
        assert!(!read(&[vec![0; 512], writes(1..5)].concat()).is_a_log());
    }

    #[test]
    fn a_changed_byte_is_damage_and_a_last_record_that_ends_in_zeros_is_not() {
        let head = framed(METADATA, &Owner { member_id: 1, cluster_id: 2 });
        let last = framed(ENTRY, &LogEntry { term: 2, index: 5, data: b"value".into() });
        let ending_in = |byte| {
            let mut log = [head.clone(), writes(1..5), last.clone()].concat();
            let end = log.iter().rposition(|byte| *byte != 0).unwrap();
            log[end] = byte;
            let position = read(&log);
            (position.sound.last, position.has_bad_record)
        };
        assert_eq!([b'e', b'X', 0].map(ending_in), [(5, false), (4, true), (4, false)]);
    }

    #[test]
    fn entries_after_a_bad_record_are_counted_and_only_those_before_it_are_committed() {
        // An empty put, and a header with an ID.
        let put = b"\x22\x00\xa2\x06\x02\x08\x07";
        let entry = |index| framed(ENTRY, &LogEntry { term: 2, index, data: put.to_vec() });
        let mut log = [writes(1..3), entry(3), entry(4)].concat();
        let end = log.iter().rposition(|byte| *byte != 0).unwrap();
        log[end] ^= 1;
        let position = read(&[log.clone(), entry(5), writes(6..9)].concat());
        assert_eq!((position.sound.last, position.last, position.has_hole), (3, 8, false));
        let writes = position.entries.iter().filter(|entry| entry.is_write);
        assert_eq!(Vec::from_iter(writes.map(|entry| entry.index)), [3, 4, 5]);

        log.truncate(position.sound.bytes as usize);
        let mended = read(&[log, position.sound.committing_record()].concat());
        assert_eq!((mended.committed, mended.last, mended.has_bad_record), (3, 3, false));
    }

    #[test]
    fn only_a_request_to_the_v2_keys_counts_as_one() {
        let entry = |index, path: &str| {
            let data = V2Request { method: "PUT".into(), path: path.into() }.encode_to_vec();
            framed(ENTRY, &LogEntry { term: 2, index, data })
        };
        let log =
            [entry(4, "/1/key"), entry(5, "/0/members/8e9e/attributes"), writes(6..9)].concat();
        assert_eq!(read(&log).last_v2_request, Some(4));
    }

    #[test]
    fn an_overwritten_tail_counts_as_it_was_last_written_however_the_log_is_split() {
        let ids = Owner { member_id: u64::MAX, cluster_id: 7 };
        let entry = |index| framed(ENTRY, &at(index));
        let log = [
            framed(METADATA, &ids),
            entry(17),
            entry(18),
            entry(19),
            entry(18),
            framed(STATE, &at(17)),
            vec![0; 64],
        ]
        .concat();
        assert_eq!(owner(&log), Some(ids));
        for size in [1, 7, 1000] {
            let mut position = Position::at_start_of("0000000000000001-0000000000000011.wal");
            assert_eq!(position.last, 16);
            assert!(!log.chunks(size).all(|piece| position.feed(piece)));
            assert_eq!((position.committed, position.last), (17, 18));
        }
    }
}
