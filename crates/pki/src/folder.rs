//! The folder on the controller that holds the CA and the client certificates.
//!
//! A certificate and its key are two files, and no rename switches both. So the certificate is
//! first written under a pending name, and the rename of the key is what commits the pair. A
//! pending certificate that matches the key in place is the current one: readers return it, and
//! the next writer gives it its real name. Any other is dropped.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::{Authority, Csr, Error, KeyPem, Pair, Result, inspect, key_matches};

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format-version";
const CA: &str = "ca";
const REQUESTS: &str = "requests";
/// Apart from the requests, as their folder is what people send to the CA.
const REQUEST_KEYS: &str = "waiting-keys";
const LOCK: &str = ".lock";
const STAGED: &str = ".staged";
const PENDING: &str = ".pending-";
const IGNORED: [&str; 4] = ["*-key.pem", LOCK, STAGED, ".pending-*"];
const PUBLIC: u32 = 0o644;
const PRIVATE: u32 = 0o600;
const LOCK_DEADLINE: Duration = Duration::from_secs(30);

/// Reading creates nothing, not even the folder.
#[derive(Clone, Debug)]
pub struct Folder {
    dir: PathBuf,
}

impl Folder {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    /// What clients trust: `ca.pem`, which may be a bundle.
    pub fn read_ca_cert(&self) -> Result<Option<String>> {
        self.check_format()?;
        self.read_cert(CA)
    }

    pub fn read_ca_key(&self) -> Result<Option<KeyPem>> {
        self.check_format()?;
        Ok(read(&self.key_path(CA))?.map(KeyPem::new))
    }

    /// Whether every account may read the CA's key, as after a careless copy.
    pub fn exposes_ca_key(&self) -> bool {
        fs::metadata(self.key_path(CA))
            .is_ok_and(|metadata| metadata.permissions().mode() & 0o004 != 0)
    }

    /// `None` unless both files are there.
    pub fn read_pair(&self, name: &str) -> Result<Option<Pair>> {
        check_name(name)?;
        self.check_format()?;
        let Some(cert) = self.read_cert(name)? else { return Ok(None) };
        Ok(read(&self.key_path(name))?.map(|key| Pair { cert, key: KeyPem::new(key) }))
    }

    /// Fails with [`Error::CaExists`] if either file is there: a certificate without its key is
    /// what a colleague's checkout looks like, and a cluster may depend on it.
    pub fn create_ca(&self, ca: &Authority) -> Result<()> {
        let _lock = self.open_for_writing()?;
        for path in [self.key_path(CA), self.cert_path(CA)] {
            // A link whose target is missing counts too, as the key may be on an unmounted volume.
            match path.symlink_metadata() {
                Ok(_) => return Err(Error::CaExists(path)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(failed("read", &path)(cause)),
            }
        }
        self.commit(CA, ca.cert_pem(), ca.key_pem())
    }

    /// Makes `ca` the one that signs. `ca.pem` keeps the older CAs behind it, and the older key is
    /// archived first, under a name that follows from its content.
    pub fn replace_ca(&self, ca: &Authority) -> Result<()> {
        let _lock = self.open_for_writing()?;
        let older = read(&self.cert_path(CA))?.unwrap_or_default();
        if let Some(key) = read(&self.key_path(CA))? {
            let digest = hex::encode(Sha256::digest(&key));
            let name = format!("retired-ca-{digest:.12}");
            self.write(&self.cert_path(&name), &older, PUBLIC)?;
            self.write(&self.key_path(&name), &key, PRIVATE)?;
        }
        self.commit(CA, &format!("{}{older}", ca.cert_pem()), ca.key_pem())
    }

    /// Replaces `ca.pem` with the certificates in `pem`.
    pub fn write_trust(&self, pem: &str) -> Result<()> {
        let bundle: String = inspect(pem)?.into_iter().map(|cert| cert.pem).collect();
        let _lock = self.open_for_writing()?;
        self.write(&self.cert_path(CA), &bundle, PUBLIC)
    }

    /// Replaces `NAME.pem` and `NAME-key.pem` together.
    pub fn write_pair(&self, name: &str, pair: &Pair) -> Result<()> {
        check_name(name)?;
        let _lock = self.open_for_writing()?;
        self.commit(name, &pair.cert, &pair.key)
    }

    fn request_path(&self, name: &str) -> PathBuf {
        self.dir.join(REQUESTS).join(format!("{name}.csr"))
    }

    /// `None` unless the request and its key are both there.
    pub fn read_request(&self, name: &str) -> Result<Option<(Csr, KeyPem)>> {
        self.check_format()?;
        let csr = read(&self.request_path(name))?.and_then(|pem| Csr::read(&pem));
        let both = csr.zip(read(&self.request_key_path(name))?);
        Ok(both.filter(|(csr, key)| csr.belongs_to(key)).map(|(csr, key)| (csr, KeyPem::new(key))))
    }

    /// The requests that have their keys here, by name.
    pub fn client_requests(&self) -> Result<Vec<(String, Csr)>> {
        let folder = self.dir.join(REQUESTS);
        let entries = match fs::read_dir(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(failed("read", &folder))?,
        };
        let mut requests = Vec::new();
        for entry in entries {
            let file = entry.map_err(failed("read", &folder))?.file_name();
            if let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".csr")) {
                requests.extend(self.read_request(name)?.map(|(csr, _)| (name.to_owned(), csr)));
            }
        }
        Ok(requests)
    }

    /// A member's request comes without its key, which waits on its host.
    pub fn write_request(&self, name: &str, csr: &str, key: Option<&KeyPem>) -> Result<()> {
        check_name(name)?;
        let _lock = self.open_for_writing()?;
        for folder in [REQUESTS, REQUEST_KEYS].map(|name| self.dir.join(name)) {
            fs::create_dir_all(&folder).map_err(failed("create", &folder))?;
        }
        key.map_or(Ok(()), |key| self.write(&self.request_key_path(name), key.expose(), PRIVATE))?;
        self.write(&self.request_path(name), csr, PUBLIC)
    }

    pub fn remove_request(&self, name: &str) -> Result<()> {
        [self.request_key_path(name), self.request_path(name)]
            .iter()
            .try_for_each(|path| remove_if_present(path).map_err(failed("remove", path)))
    }

    fn request_key_path(&self, name: &str) -> PathBuf {
        self.dir.join(REQUEST_KEYS).join(format!("{name}-key.pem"))
    }

    fn cert_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.pem"))
    }

    fn key_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}-key.pem"))
    }

    fn pending_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{PENDING}{name}"))
    }

    fn read_cert(&self, name: &str) -> Result<Option<String>> {
        match self.committed_pending(name)? {
            Some(cert) => Ok(Some(cert)),
            None => read(&self.cert_path(name)),
        }
    }

    fn committed_pending(&self, name: &str) -> Result<Option<String>> {
        let Some(cert) = read(&self.pending_path(name))? else { return Ok(None) };
        Ok(read(&self.key_path(name))?.is_some_and(|key| key_matches(&cert, &key)).then_some(cert))
    }

    fn commit(&self, name: &str, cert: &str, key: &KeyPem) -> Result<()> {
        self.write(&self.pending_path(name), cert, PUBLIC)?;
        self.write(&self.key_path(name), key.expose(), PRIVATE)?;
        self.rename(&self.pending_path(name), &self.cert_path(name))
    }

    /// Returns whether the folder states its format. One made by hand does not.
    fn check_format(&self) -> Result<bool> {
        let path = self.dir.join(FORMAT_FILE);
        let Some(text) = read(&path)? else { return Ok(false) };
        match text.trim().parse() {
            Ok(FORMAT) => Ok(true),
            Ok(found) if found > FORMAT => {
                Err(Error::NewerFormat { path: self.dir.clone(), found, known: FORMAT })
            }
            _ => Err(Error::DamagedFormat(path)),
        }
    }

    /// Takes the lock, which lasts as long as the returned file, and puts the folder in order.
    fn open_for_writing(&self) -> Result<File> {
        let has_format = self.check_format()?;
        fs::create_dir_all(&self.dir).map_err(failed("create", &self.dir))?;
        let lock = self.lock()?;
        self.ignore_keys()?;
        if !has_format {
            self.write(&self.dir.join(FORMAT_FILE), &format!("{FORMAT}\n"), PUBLIC)?;
        }
        self.settle_pending()?;
        Ok(lock)
    }

    fn lock(&self) -> Result<File> {
        let path = self.dir.join(LOCK);
        let file = File::create(&path).map_err(failed("create", &path))?;
        let deadline = Instant::now() + LOCK_DEADLINE;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(failed("lock", &path)(cause)),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    return Err(Error::Busy(self.dir.clone()));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// Adds what is missing to `.gitignore`, and keeps the user's own lines.
    fn ignore_keys(&self) -> Result<()> {
        let path = self.dir.join(".gitignore");
        let old = read(&path)?.unwrap_or_default();
        let missing: Vec<_> =
            IGNORED.into_iter().filter(|rule| !old.lines().any(|line| line == *rule)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let new: String = old.lines().chain(missing).flat_map(|line| [line, "\n"]).collect();
        self.write(&path, &new, PUBLIC)
    }

    fn settle_pending(&self) -> Result<()> {
        for entry in fs::read_dir(&self.dir).map_err(failed("read", &self.dir))? {
            let entry = entry.map_err(failed("read", &self.dir))?;
            let (path, file_name) = (entry.path(), entry.file_name());
            let Some(name) = file_name.to_str().and_then(|n| n.strip_prefix(PENDING)) else {
                continue;
            };
            match self.committed_pending(name)? {
                Some(_) => self.rename(&path, &self.cert_path(name))?,
                None => fs::remove_file(&path).map_err(failed("remove", &path))?,
            }
        }
        Ok(())
    }

    fn write(&self, path: &Path, text: &str, mode: u32) -> Result<()> {
        let staged = self.dir.join(STAGED);
        let stage = || {
            // A killed run may have left this file, and with a wider mode.
            remove_if_present(&staged)?;
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(mode).open(&staged)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()
        };
        stage().map_err(failed("write", path))?;
        self.rename(&staged, path)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to)
            .and_then(|()| File::open(&self.dir)?.sync_all())
            .map_err(failed("write", to))
    }
}

/// A name must stay inside the folder and clear of other files, also where case is ignored.
fn check_name(name: &str) -> Result<()> {
    let lower = name.to_ascii_lowercase();
    let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:".contains(c));
    if plain && lower != CA && !lower.ends_with("-key") {
        Ok(())
    } else {
        Err(Error::BadFileName(name.to_owned()))
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    match provision_files::read_stored(path) {
        Ok(text) => Ok(Some(text)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(failed("read", path)(cause)),
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}
