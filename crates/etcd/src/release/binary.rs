//! Judges binaries by their bytes, without running them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;
use std::{panic, thread};

use memchr::memmem::Finder;
use provision_spec::{Arch, Tool, Version};

use super::cksum::Cksum;
use super::reader::Stamp;
use super::{Binary, Examined, Release, ReleaseError, Request, Result, each_chunk};
use crate::hash::Hasher;

const ELF_HEADER_SIZE: u64 = 64;

/// What this process has found sound, so that the clusters of a fleet hash a release only once.
static SOUND: Mutex<Vec<(Version, Arch, Binary)>> = Mutex::new(Vec::new());

/// Checks and hashes the tools in a folder, side by side.
pub(super) fn examine(dir: &Path, request: &Request, origin: &str) -> Result<Release> {
    // Held throughout, as those who wait are likely to want the same files.
    let mut sound = SOUND.lock().unwrap_or_else(PoisonError::into_inner);
    sound.retain(|(_, _, binary)| binary.is_untouched());
    let Request { version, arch, .. } = *request;
    let check = |tool, path: PathBuf| {
        let mut known =
            sound.iter().filter(|it| (it.0, it.1, &it.2.path) == (version, arch, &path));
        known
            .next()
            .map_or_else(|| scan(tool, path.clone(), request, origin), |it| Ok(it.2.clone()))
    };
    let began = SystemTime::now();
    let release = each_tool(dir, version, origin, check)?;
    for binary in release.binaries.values() {
        let entry = (version, arch, binary.clone());
        if binary.examined.is_some_and(|it| it.stamp.was_settled_at(began))
            && !sound.contains(&entry)
        {
            sound.push(entry);
        }
    }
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
    let mut file = File::open(&path).map_err(ReleaseError::unreadable(&path))?;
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
    let (mut hasher, mut cksum, mut size) = (Hasher::default(), Cksum::new(), 0);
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
    let examined = Some(Examined { cksum: cksum.finish(), stamp });
    Ok(Binary { path, size, sha256: hasher.hex(), examined })
}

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
