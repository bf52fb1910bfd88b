//! More keys or writes than memory should hold, in a scratch file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::marker::PhantomData;

use prost::Message;

pub struct Spool<T> {
    file: BufWriter<File>,
    count: usize,
    of: PhantomData<T>,
}

impl<T: Message + Default> Spool<T> {
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(1 << 16, file), count: 0, of: PhantomData }
    }

    pub fn push(&mut self, item: &T) -> io::Result<()> {
        self.count += 1;
        self.file.write_all(&item.encoded_len().to_ne_bytes())?;
        self.file.write_all(&item.encode_to_vec())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Comes between the last push and the first read.
    pub fn finished(mut self) -> io::Result<Self> {
        self.file.flush().map(|()| self)
    }

    /// From the start, to one reader at a time.
    pub fn read(&self) -> io::Result<impl Iterator<Item = io::Result<T>>> {
        let mut file = BufReader::with_capacity(1 << 16, self.file.get_ref());
        file.rewind()?;
        let mut next = move || {
            if file.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let mut length = 0_usize.to_ne_bytes();
            file.read_exact(&mut length)?;
            let mut bytes = vec![0; usize::from_ne_bytes(length)];
            file.read_exact(&mut bytes)?;
            Ok(Some(T::decode(&bytes[..])?))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}
