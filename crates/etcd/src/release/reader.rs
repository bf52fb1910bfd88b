//! Reads a binary again, and proves that it is still the one that was examined.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::io::{AsyncRead, ReadBuf};

use super::Binary;
use crate::hash::Hasher;

const LONGEST_TICK: Duration = Duration::from_secs(3);

/// A write moves a file's time of change, and no program can set that back. The time moves in
/// ticks, so a write in the tick of the one before it is left to the host's CRC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Ok(Self { inode: (metadata.dev(), metadata.ino()), size: metadata.size(), changed })
    }

    /// Whether any write after `time` gives another stamp, however long the file system's tick.
    pub fn was_settled_at(&self, time: SystemTime) -> bool {
        let changed = UNIX_EPOCH + Duration::from_secs(self.changed.0.unsigned_abs());
        time.duration_since(changed).is_ok_and(|age| age > LONGEST_TICK)
    }
}

enum Proof {
    /// Nothing has touched the file since it was hashed, which saves a hash for every host.
    Untouched(File),
    Hash(Box<Hasher>),
}

impl Binary {
    pub(super) fn is_untouched(&self) -> bool {
        File::open(&self.path).is_ok_and(|file| self.was_examined_as(&file))
    }

    fn was_examined_as(&self, file: &File) -> bool {
        self.examined.is_some_and(|then| Stamp::of(file).is_ok_and(|now| now == then.stamp))
    }

    /// Gives an error in place of the last bytes, unless the whole is what was hashed.
    pub fn open(&self) -> io::Result<impl AsyncRead + Unpin + Send + use<>> {
        let file = File::open(&self.path)?;
        let proof = match self.was_examined_as(&file) {
            true => Proof::Untouched(file.try_clone()?),
            false => Proof::Hash(Box::default()),
        };
        Ok(Reader { file: file.into(), proof, read: 0, binary: self.clone() })
    }
}

struct Reader {
    file: tokio::fs::File,
    proof: Proof,
    read: u64,
    binary: Binary,
}

impl Reader {
    fn was_the_same(&self) -> bool {
        match &self.proof {
            Proof::Untouched(file) => self.binary.was_examined_as(file),
            Proof::Hash(hasher) => hasher.hex() == self.binary.sha256,
        }
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.file).poll_read(cx, buffer))?;
        let new = &buffer.filled()[before..];
        if let Proof::Hash(hasher) = &mut self.proof {
            hasher.update(new);
        }
        self.read += new.len() as u64;
        if self.read >= self.binary.size && !self.was_the_same() {
            buffer.set_filled(before);
            let path = self.binary.path.display();
            let message = format!("{path} has changed since it was checked");
            return Poll::Ready(Err(io::Error::other(message)));
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use tempfile::NamedTempFile;
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::hash::sha256;
    use crate::release::Examined;

    fn examined() -> (NamedTempFile, Binary) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, "sound").unwrap();
        let examined = Some(Examined { cksum: 0, stamp: Stamp::of(file.as_file()).unwrap() });
        let path = file.path().into();
        (file, Binary { path, size: 5, sha256: sha256("sound"), examined })
    }

    /// Until the clock has ticked.
    fn rewrite(file: &NamedTempFile, content: &str) {
        let (stamp, began) = (|| Stamp::of(file.as_file()).unwrap(), Instant::now());
        let before = stamp();
        while stamp() == before {
            assert!(began.elapsed() < Duration::from_secs(10));
            std::fs::write(file, content).unwrap();
        }
    }

    async fn reads_whole(mut reader: impl AsyncRead + Unpin) -> bool {
        let mut read = Vec::new();
        let outcome = reader.read_to_end(&mut read).await;
        assert_eq!(outcome.is_ok(), read.len() == 5);
        outcome.is_ok()
    }

    #[tokio::test]
    async fn a_binary_that_has_changed_is_never_read_to_its_end() {
        let (file, binary) = examined();
        assert!(reads_whole(binary.open().unwrap()).await);
        let open = binary.open().unwrap();
        rewrite(&file, "found");
        assert!(!reads_whole(open).await);
        assert!(!reads_whole(binary.open().unwrap()).await);
    }

    #[test]
    fn a_hash_holds_for_later_only_while_a_settled_file_is_untouched() {
        let (began, (file, binary)) = (SystemTime::now(), examined());
        let stamp = binary.examined.unwrap().stamp;
        assert!(!stamp.was_settled_at(began));
        assert!(stamp.was_settled_at(SystemTime::now() + 2 * LONGEST_TICK));
        assert!(binary.is_untouched());
        rewrite(&file, "found");
        assert!(!binary.is_untouched());
    }

    #[tokio::test]
    async fn one_that_was_only_touched_passes_by_its_hash() {
        let (file, binary) = examined();
        rewrite(&file, "sound");
        assert!(reads_whole(binary.open().unwrap()).await);
    }
}
