//! Turns a folder, a tarball or a URL into checked binaries on the controller.
//!
//! Fetching blocks, and nothing that is fetched is executed.

mod archive;
mod binary;
mod cache;
mod download;
mod error;
mod known;
mod proxy;
mod reader;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use provision_spec::release::{DEFAULT_BASE, known_checksum, tarball_name};
use provision_spec::{Arch, Tool, Version};

use self::cache::CacheSlot;
use self::download::{Downloader, Url};
pub use self::error::ReleaseError;
use self::reader::Stamp;
use crate::hash::Hasher;

/// Replaces the base URL of upstream's releases.
const MIRROR_VARIABLE: &str = "ETCDCTL_PROVISION_MIRROR";
/// No tarball or binary of etcd's comes near this. It keeps a wrong one from filling the disk.
const LARGEST_FILE: u64 = 1 << 30;

type Result<T, E = ReleaseError> = std::result::Result<T, E>;

/// Placeholders are already expanded.
#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Upstream,
    /// A tarball, or a folder that holds the binaries or the tarball under upstream's name.
    Path(PathBuf),
    Url(String),
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Upstream => f.write_str("Upstream"),
            Self::Path(path) => f.debug_tuple("Path").field(path).finish(),
            Self::Url(url) => f.debug_tuple("Url").field(&download::redact(url)).finish(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub source: Source,
    pub version: Version,
    pub arch: Arch,
    /// The tarball's SHA-256, in hex.
    pub sha256: Option<String>,
    pub cache: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    /// Always has etcd itself, and the other tools where the source does.
    pub binaries: BTreeMap<Tool, Binary>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binary {
    pub path: PathBuf,
    pub size: u64,
    pub sha256: String,
    pub examined: Option<Examined>,
}

/// What is known of a binary that was hashed here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Examined {
    /// What `cksum` prints for the same bytes.
    pub cksum: u32,
    stamp: Stamp,
}

/// Our folder under `$XDG_CACHE_HOME`, else `~/.cache`, else `.cache` in the working directory.
pub fn default_cache() -> PathBuf {
    let xdg = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    xdg.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
        .join("etcdctl-provision")
}

/// `progress` is called only while downloading, with the bytes done and the total if it is known.
pub fn fetch(request: &Request, progress: &dyn Fn(u64, Option<u64>)) -> Result<Release> {
    let pin = request.sha256.as_deref().map(parse_pin).transpose()?;
    let pin = pin.as_deref();
    let name = tarball_name(request.version, request.arch);
    match &request.source {
        Source::Upstream => from_url(request, &upstream(request)?, pin, progress),
        Source::Url(url) => from_url(request, &Url::parse(url)?, pin, progress),
        Source::Path(path) if !path.is_dir() => from_tarball(request, path, pin),
        Source::Path(dir) if dir.join(&name).is_file() => {
            from_tarball(request, &dir.join(name), pin)
        }
        Source::Path(dir) if pin.is_some() => Err(ReleaseError::PinnedFolder(dir.clone())),
        Source::Path(dir) => binary::examine(dir, request, &dir.display().to_string()),
    }
}

/// The verified tarball itself, as a nameless file in `dir`, with its SHA-256. A source that is
/// not a URL stands for upstream.
pub fn download(
    request: &Request,
    dir: &Path,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<(File, String)> {
    let pin = request.sha256.as_deref().map(parse_pin).transpose()?;
    let url = match &request.source {
        Source::Url(url) => Url::parse(url)?,
        Source::Upstream | Source::Path(_) => upstream(request)?,
    };
    verified(request, &url, pin.as_deref(), dir, progress)
}

fn upstream(request: &Request) -> Result<Url> {
    let mirror = env::var(MIRROR_VARIABLE).ok().filter(|base| !base.is_empty());
    let base = mirror.as_deref().unwrap_or(DEFAULT_BASE).trim_end_matches('/');
    let name = tarball_name(request.version, request.arch);
    Url::parse(&format!("{base}/v{}/{name}", request.version))
}

fn from_tarball(request: &Request, path: &Path, pin: Option<&str>) -> Result<Release> {
    let origin = path.display().to_string();
    let read = || {
        let mut file = provision_files::open_regular(path)?;
        let mut hasher = Hasher::default();
        each_chunk(
            &mut file,
            |cause| cause,
            |chunk| {
                hasher.update(chunk);
                Ok(())
            },
        )?;
        file.rewind()?;
        Ok((file, hasher.hex()))
    };
    let (file, actual) = read().map_err(ReleaseError::unreadable(path))?;
    if let Some(pin) = pin {
        check_sum(&origin, "the pin", pin, &actual)?;
    }
    CacheSlot::new(request, &actual).get_or_fill(&origin, |dir| archive::unpack(file, dir, &origin))
}

fn from_url(
    request: &Request,
    url: &Url,
    pin: Option<&str>,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<Release> {
    let origin = url.to_string();
    // A pinned tarball is the same wherever it comes from.
    let key = pin.or(built_in(request)).map_or_else(|| url.cache_key(), str::to_owned);
    CacheSlot::new(request, &key).get_or_fill(&origin, |dir| {
        let (file, _) = verified(request, url, pin, dir, progress)?;
        archive::unpack(file, dir, &origin)
    })
}

fn verified(
    request: &Request,
    url: &Url,
    pin: Option<&str>,
    dir: &Path,
    progress: &dyn Fn(u64, Option<u64>),
) -> Result<(File, String)> {
    let downloader = Downloader::new(url)?;
    let (expected, authority) = match (pin, built_in(request)) {
        (Some(pin), _) => (pin.to_owned(), "the pin"),
        (None, Some(known)) => (known.to_owned(), "the checksum built into this program"),
        (None, None) => (downloader.published_sum(request)?, "SHA256SUMS"),
    };
    let (file, actual) = downloader.tarball(dir, progress)?;
    check_sum(&url.to_string(), authority, &expected, &actual)?;
    Ok((file, actual))
}

/// A URL of the user's may lead to a build of their own.
fn built_in(request: &Request) -> Option<&'static str> {
    known_checksum(request.version, request.arch)
        .filter(|_| !matches!(request.source, Source::Url(_)))
}

fn parse_pin(text: &str) -> Result<String> {
    parse_sum(text).ok_or_else(|| ReleaseError::BadPin(text.to_owned()))
}

fn parse_sum(text: &str) -> Option<String> {
    hex::decode(text).ok().filter(|bytes| bytes.len() == 32).map(hex::encode)
}

fn check_sum(origin: &str, authority: &'static str, expected: &str, actual: &str) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    let [origin, expected, actual] = [origin, expected, actual].map(str::to_owned);
    Err(ReleaseError::Checksum { origin, authority, expected, actual })
}

/// Reads to the end in constant memory, keeping the reader's errors apart from the consumer's.
fn each_chunk<E>(
    reader: impl Read,
    read_failed: impl FnOnce(io::Error) -> E,
    mut consume: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut reader = BufReader::with_capacity(256 << 10, reader);
    loop {
        match reader.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(chunk) => {
                let length = chunk.len();
                consume(chunk)?;
                reader.consume(length);
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(read_failed(cause)),
        }
    }
}
