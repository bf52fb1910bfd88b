//! Reads files on the controller, without being caught by one that is huge, endless or a dead pipe,
//! and makes a stranger's text fit to print.
//!
//! This crate is internal to etcdctl-provision and has no stable API.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// The limit for all that people write by hand, and for keys, certificates and notes.
pub const SMALL: Mebibytes = Mebibytes(1);

const WAIT_FOR_WRITER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub struct Mebibytes(pub usize);

impl Mebibytes {
    pub const fn bytes(self) -> usize {
        self.0 << 20
    }
}

/// Opens a regular file. Opening a pipe could hang, and reading a device might never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    File::open(path)
}

/// Reads a file of the kind that we write ourselves, which is regular, small and UTF-8.
pub fn read_stored(path: &Path) -> io::Result<String> {
    text(read_to_end(open_regular(path)?, SMALL)?)
}

/// Reads a file that the user names, which may be a pipe from another program.
pub fn read(path: &Path, limit: Mebibytes) -> io::Result<Vec<u8>> {
    let is_pipe = path.metadata()?.file_type().is_fifo();
    read_to_end(if is_pipe { open_pipe(path)? } else { File::open(path)? }, limit)
}

/// Like [`read`], for a small file in UTF-8.
pub fn read_text(path: &Path) -> io::Result<String> {
    text(read(path, SMALL)?)
}

/// The path with its links resolved, if that lies in `folder` and no part of it is hidden.
pub fn resolve_visible(folder: &Path, path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
    let hidden = real.strip_prefix(folder.canonicalize().ok()?).ok()?.components().any(is_hidden);
    (!hidden).then_some(real)
}

/// Keeps text from steering a terminal, changing direction, or starting a line of its own in a log.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => shown.push_str("    "),
            '\n' => shown.push(' '),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(character.escape_default())
            }
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// Opening blocks until a writer comes. One that has come may then take its time, as it may be
/// asking for a passphrase.
fn open_pipe(path: &Path) -> io::Result<File> {
    let (path, (sender, opened)) = (path.to_owned(), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(File::open(path)))?;
    opened.recv_timeout(WAIT_FOR_WRITER).unwrap_or_else(|_| {
        Err(io::Error::new(ErrorKind::TimedOut, "it is a pipe that nothing writes to"))
    })
}

fn read_to_end(file: File, limit: Mebibytes) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit.bytes() as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit.bytes() {
        let cause = format!("the file is larger than {} MiB", limit.0);
        return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

fn text(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes)
        .map_err(|_| io::Error::new(ErrorKind::InvalidData, "it is not UTF-8 text"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_file_may_reach_the_limit_and_not_pass_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        assert_eq!(read_stored(file.path()).unwrap().len(), 1 << 20);
        file.as_file().set_len((1 << 20) + 1).unwrap();
        for refused in [read_stored(file.path()), read_text("/dev/zero".as_ref())] {
            assert_eq!(refused.unwrap_err().to_string(), "the file is larger than 1 MiB");
        }
    }

    #[test]
    fn a_pipe_is_read_only_if_the_user_names_it_and_something_writes_to_it() {
        let folder = tempfile::tempdir().unwrap();
        let [live, dead] = ["live", "dead"].map(|name| folder.path().join(name));
        assert!(Command::new("mkfifo").args([&live, &dead]).status().unwrap().success());
        thread::scope(|scope| {
            scope.spawn(|| std::fs::write(&live, "secret").unwrap());
            assert_eq!(read_text(&live).unwrap(), "secret");
        });
        let refusal = |read: io::Result<String>| read.unwrap_err().to_string();
        assert_eq!(refusal(read_text(&dead)), "it is a pipe that nothing writes to");
        assert_eq!(refusal(read_stored(&dead)), "it is not a regular file");
    }
}
