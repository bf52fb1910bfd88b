//! Judges binaries by their bytes, without running them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{panic, thread};

use memchr::memmem::Finder;
use provision_spec::{Arch, Tool, Version};

use super::known::Known;
use super::reader::Stamp;
use super::{Binary, Examined, Release, ReleaseError, Request, Result, each_chunk};
use crate::hash::Hasher;

const ELF_HEADER_SIZE: u64 = 64;

/// Checks and hashes the tools in a folder, side by side.
pub(super) fn examine(dir: &Path, request: &Request, origin: &str) -> Result<Release> {
    Known::with(dir, request, |known| examine_anew(known, SystemTime::now(), dir, request, origin))
}

fn examine_anew(
    known: &mut Known,
    now: SystemTime,
    dir: &Path,
    request: &Request,
    origin: &str,
) -> Result<Release> {
    let release = each_tool(dir, request.version, origin, |tool, path| {
        known.recall(&path).map_or_else(|| scan(tool, path, request, origin), Ok)
    })?;
    known.remember(&release, now);
    Ok(release)
}

fn each_tool(
    dir: &Path,
    version: Version,
    origin: &str,
    check: impl Fn(Tool, PathBuf) -> Result<Binary> + Copy + Send,
) -> Result<Release> {
    let present = Tool::of(version).into_iter().map(|tool| (tool, dir.join(tool.name())));
    // A file that cannot be looked at is not absent: opening it will say why.
    let present: Vec<_> =
        present.filter(|(_, path)| path.is_file() || path.try_exists().is_err()).collect();
    if !present.iter().any(|(tool, _)| *tool == Tool::Etcd) {
        return Err(ReleaseError::NoEtcd { origin: origin.to_owned() });
    }
    thread::scope(|scope| {
        let scans: Vec<_> = present
            .into_iter()
            .map(|(tool, path)| scope.spawn(move || Ok((tool, check(tool, path)?))))
            .collect();
        let binaries = scans
            .into_iter()
            .map(|scan| scan.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
            .collect::<Result<_>>()?;
        Ok(Release { binaries })
    })
}

/// Go stores its strings end to end, so 3.5.1 is also found in a build of 3.5.16. This check never
/// refuses the right version, but only `--version` on a host proves it.
fn scan(tool: Tool, path: PathBuf, request: &Request, origin: &str) -> Result<Binary> {
    let origin = origin.to_owned();
    let mut file = provision_files::open_regular(&path).map_err(ReleaseError::unreadable(&path))?;
    let stamp = Stamp::of(&file).map_err(ReleaseError::unreadable(&path))?;
    let mut header = Vec::new();
    let read = file.by_ref().take(ELF_HEADER_SIZE).read_to_end(&mut header);
    read.map_err(ReleaseError::unreadable(&path))?;
    let wanted = request.arch;
    match Arch::from_elf_header(&header) {
        Some(found) if found == wanted => {}
        Some(found) => return Err(ReleaseError::WrongArch { origin, tool, found, wanted }),
        None => return Err(ReleaseError::NotExecutable { origin, tool, wanted }),
    }

    let version = request.version.to_string();
    let mut search = Search::new(&version);
    let (mut hasher, mut cksum, mut size) = (Hasher::default(), CKSUM.digest(), 0_u64);
    each_chunk(header.as_slice().chain(file), ReleaseError::unreadable(&path), |chunk| {
        hasher.update(chunk);
        cksum.update(chunk);
        search.feed(chunk);
        size += chunk.len() as u64;
        Ok(())
    })?;
    if !search.found {
        return Err(ReleaseError::WrongVersion { origin, tool, wanted: request.version });
    }
    // `cksum` goes on over the length, in as few bytes as that takes.
    cksum.update(&size.to_le_bytes()[..(u64::BITS - size.leading_zeros()).div_ceil(8) as usize]);
    let examined = Some(Examined { cksum: cksum.finalize(), stamp });
    Ok(Binary { path, size, sha256: hasher.hex(), examined })
}

/// A host computes it many times faster than a SHA-256.
static CKSUM: crc::Crc<u32, crc::Table<16>> =
    crc::Crc::<u32, crc::Table<16>>::new(&crc::CRC_32_CKSUM);

/// Finds a text in a stream, also where it spans chunks.
struct Search<'a> {
    finder: Finder<'a>,
    window: Vec<u8>,
    found: bool,
}

impl<'a> Search<'a> {
    fn new(text: &'a str) -> Self {
        Self { finder: Finder::new(text), window: Vec::new(), found: false }
    }

    fn feed(&mut self, chunk: &[u8]) {
        if !self.found {
            self.window.extend_from_slice(chunk);
            self.found = self.finder.find(&self.window).is_some();
            self.window.drain(..self.window.len().saturating_sub(self.finder.needle().len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;
    use crate::hash::sha256;
    use crate::release::Source;

    #[test]
    fn the_search_sees_across_chunks() {
        for size in 1..20 {
            for (text, expected) in [("3.5.16", true), ("3.5.17", false)] {
                let mut search = Search::new(text);
                b"some 3.5.16 and then more".chunks(size).for_each(|chunk| search.feed(chunk));
                assert_eq!(search.found, expected);
            }
        }
    }

    #[test]
    fn a_settled_binary_is_hashed_again_only_once_it_is_touched_or_wanted_as_another() {
        const ELF: &str = "\x7fELF\x02\x01............\x3e\0 version 3.5.30";
        let folder = tempfile::tempdir().unwrap();
        let (dir, before_the_write) = (folder.path(), SystemTime::now());
        fs::write(dir.join("etcd"), ELF).unwrap();
        let request = Request {
            source: Source::Path(dir.into()),
            version: "3.5.30".parse().unwrap(),
            arch: Arch::Amd64,
            sha256: None,
            cache: dir.into(),
        };
        // A hash that the file does not have shows whether the file was read.
        let examine_and_mark = |time| {
            Known::with(dir, &request, |known| {
                examine_anew(known, time, dir, &request, "").unwrap();
                known.binaries.iter_mut().for_each(|binary| binary.sha256 = "remembered".into());
            });
        };
        let hash = || examine(dir, &request, "").unwrap().binaries[&Tool::Etcd].sha256.clone();

        examine_and_mark(before_the_write);
        assert_eq!(hash(), sha256(ELF));

        let later = SystemTime::now() + Duration::from_secs(60);
        examine_and_mark(later);
        let other = examine(dir, &Request { arch: Arch::S390x, ..request.clone() }, "");
        assert!(matches!(other, Err(ReleaseError::WrongArch { .. })), "{other:?}");
        assert_eq!(hash(), "remembered");

        examine_and_mark(later);
        let longer = format!("{ELF}!");
        fs::write(dir.join("etcd"), &longer).unwrap();
        assert_eq!(hash(), sha256(&longer));
    }
}
