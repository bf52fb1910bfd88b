//! Reads a binary again, and proves that it is still the one that was examined.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use sha2::{Digest, Sha256};
use tokio::fs::File;
use tokio::io::{AsyncRead, ReadBuf};

use super::Binary;

impl Binary {
    /// Gives an error in place of the last bytes, unless the whole has the binary's SHA-256.
    pub async fn open(&self) -> io::Result<impl AsyncRead + Unpin + Send + use<>> {
        let file = File::open(&self.path).await?;
        Ok(Reader { file, hasher: Sha256::new(), read: 0, binary: self.clone() })
    }
}

struct Reader {
    file: File,
    hasher: Sha256,
    read: u64,
    binary: Binary,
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
        self.hasher.update(new);
        self.read += new.len() as u64;
        let Binary { path, size, sha256, .. } = &self.binary;
        if self.read >= *size && hex::encode(self.hasher.clone().finalize()) != *sha256 {
            buffer.set_filled(before);
            let message = format!("{} has changed since it was checked", path.display());
            return Poll::Ready(Err(io::Error::other(message)));
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_binary_that_has_changed_is_never_read_to_its_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let sha256 = hex::encode(Sha256::digest("sound"));
        let binary = Binary { path: file.path().into(), size: 5, sha256, cksum: None };
        for (content, whole) in [("sound", true), ("found", false)] {
            std::fs::write(&file, content).unwrap();
            let mut read = Vec::new();
            let outcome = binary.open().await.unwrap().read_to_end(&mut read).await;
            assert_eq!((outcome.is_ok(), read.len() == 5), (whole, whole));
        }
    }
}
