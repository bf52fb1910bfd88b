//! Checks a snapshot as it passes: it is the database, then the SHA-256 of the database.

use crate::hash::Hasher;
use crate::proto::SnapshotResponse;
use crate::{Error, ErrorKind, SnapshotInfo};

const HASH_SIZE: usize = 32;

#[derive(Default)]
pub(crate) struct Verifier {
    hasher: Hasher,
    /// The last bytes seen, kept out of the hasher because they may be the trailing hash.
    tail: Vec<u8>,
    size: u64,
    total: Option<u64>,
}

impl Verifier {
    pub fn update(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        let settled = self.tail.len().saturating_sub(HASH_SIZE);
        self.hasher.update(self.tail.drain(..settled).as_slice());
        self.size += bytes.len() as u64;
    }

    /// Returns the bytes seen so far and the size of the whole file.
    pub fn take(&mut self, part: &SnapshotResponse) -> (u64, u64) {
        self.update(&part.blob);
        // etcd's count of what remains leaves out the hash.
        let total = part.remaining_bytes.saturating_add(self.size + HASH_SIZE as u64);
        (self.size, *self.total.get_or_insert(total))
    }

    /// The hash that the bytes so far end in, if they are all.
    pub fn seal(&self) -> String {
        hex::encode(&self.tail)
    }

    pub fn finish(mut self) -> Result<SnapshotInfo, Error> {
        if self.hasher.hex() != self.seal() {
            let message = format!("the snapshot's {} bytes do not end in their hash", self.size);
            return Err(Error::new(ErrorKind::Other, message));
        }
        self.hasher.update(&self.tail);
        Ok(SnapshotInfo { size: self.size, sha256: self.hasher.hex() })
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    fn verify(file: &[u8], part_size: usize) -> Result<SnapshotInfo, Error> {
        let mut verifier = Verifier::default();
        for blob in file.chunks(part_size) {
            verifier.take(&SnapshotResponse { remaining_bytes: 0, blob: blob.to_vec() });
        }
        verifier.finish()
    }

    #[test]
    fn only_a_whole_snapshot_passes_however_it_is_split() {
        let database: Vec<u8> = (0..=255).cycle().take(512).collect();
        let file = [database.as_slice(), &Sha256::digest(&database)].concat();
        let mut flipped = file.clone();
        flipped[100] ^= 1;
        for part_size in [1, 31, 512, 530, 4096] {
            let info = verify(&file, part_size).unwrap();
            assert_eq!((info.size, info.sha256), (544, hex::encode(Sha256::digest(&file))));
            for damaged in [&flipped[..], &file[..543], &database, &[]] {
                assert!(verify(damaged, part_size).is_err());
            }
        }
    }
}
