//! Which files on the controller an inventory can make us read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

use provision_files::{SMALL, read};
use sha2::{Digest, Sha256};

use super::{Document, Field, Scalar, holds_private_key};
use crate::activity::Subject;
use crate::{BinarySource, Error, activity};

/// How far an inventory is trusted to name files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Anywhere,
    /// For a stranger's inventory: only files in its folder, and no hidden ones, such as `.git`.
    InventoryFolder,
    /// The same for one that a fleet has found in a subfolder, and whose bases may be in the fleet's.
    Subfolder,
}

/// A path on the controller, as written.
pub struct LocalPath(PathBuf);

impl Scalar for LocalPath {
    const WHAT: &str = "a path";
    const HINT: &str = "name a file: by an absolute path, from `~/`, or from this file's folder";

    fn read(text: &str) -> Option<Self> {
        if text.is_empty() || text.contains(char::is_control) || holds_private_key(text) {
            return None;
        }
        match text.strip_prefix('~') {
            Some("") => std::env::home_dir().map(Self),
            Some(rest) => Some(Self(std::env::home_dir()?.join(rest.strip_prefix('/')?))),
            None => Some(Self(text.into())),
        }
    }
}

impl LocalPath {
    pub fn starting_at(&self, folder: &Path) -> PathBuf {
        folder.join(&self.0).components().collect()
    }
}

impl Document {
    pub fn path(&self, field: &Field<LocalPath>) -> Result<PathBuf, Error> {
        Ok(self.get(field)?.starting_at(self.folder(&field.at)))
    }
}

pub struct Files {
    /// The inventory's folder, absolute.
    pub folder: PathBuf,
    /// The same folder as the user wrote it, for messages.
    written: PathBuf,
    access: Access,
    /// Files that the inventory names as keys or secrets. What a playbook reads ends up in plans.
    pub secrets: Vec<PathBuf>,
    pub bases: Vec<PathBuf>,
    /// Every playbook and template so far.
    pub texts: RefCell<BTreeSet<PathBuf>>,
}

/// Why a file was not read, and what to do about it.
struct Unread(String, &'static str);

impl From<io::Error> for Unread {
    fn from(error: io::Error) -> Self {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "there is no such file".to_owned(),
            io::ErrorKind::IsADirectory => "it is a folder".to_owned(),
            io::ErrorKind::PermissionDenied => return Self(error.to_string(), NOT_PERMITTED),
            _ => error.to_string(),
        };
        Self(cause, "check the path; a relative one starts at the folder of the file that has it")
    }
}

impl Files {
    pub fn beside(inventory: &Path, access: Access) -> Result<Self, Error> {
        let written = inventory.parent().unwrap_or(inventory).to_owned();
        let folder = std::path::absolute(Path::new(".").join(&written)).map_err(|error| {
            let cause = format!("cannot tell which folder it is in: {error}");
            Error::in_file(&inventory.to_string_lossy(), cause, "give its absolute path")
        })?;
        Ok(Self {
            folder,
            written,
            access,
            secrets: Vec::new(),
            bases: Vec::new(),
            texts: RefCell::default(),
        })
    }

    pub fn read_inventory(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let bytes = || match self.access {
            // A user's own inventory may come through a pipe.
            Access::Anywhere => Ok(read(path, SMALL)?),
            Access::InventoryFolder | Access::Subfolder => Ok(read(&self.admit(path)?, SMALL)?),
        };
        bytes().map_err(|Unread(cause, hint)| {
            let hint = match hint {
                NOT_PERMITTED => hint,
                _ => "name the inventory with `-f FILE`, or start one with `init`",
            };
            Error::in_file(&path.to_string_lossy(), format!("cannot read it: {cause}"), hint)
        })
    }

    /// Reads the file that `extends` names. That may lie higher up than any other.
    pub fn base(
        &self,
        parent: &Document,
        field: &Field<LocalPath>,
    ) -> Result<(PathBuf, Document), Error> {
        let path = parent.path(field)?;
        let real = self.folder.canonicalize().unwrap_or_default();
        let fleet = real.parent().filter(|_| self.access == Access::Subfolder);
        let repository = real.ancestors().find(|folder| folder.join(".git").exists());
        let folders = [real.as_path()].into_iter().chain(fleet).chain(repository);
        let outside = Unread(
            "it is missing, hidden, or outside the folder of -f and its git repository".to_owned(),
            "an offline plan reads only visible files; give -f a folder that holds the base too",
        );
        // More may be read in the folder of a base, so no link may lead that out of bounds.
        let holds = |folder: &&Path| {
            path.parent().and_then(|own| provision_files::resolve_visible(folder, own)).is_some()
        };
        let admitted = self.admit_within(folders.filter(holds), &path, outside);
        self.open(parent, field, admitted)
    }

    /// Reads the text file that `field` of `parent` names.
    pub fn text(
        &self,
        parent: &Document,
        field: &Field<LocalPath>,
    ) -> Result<(PathBuf, Document), Error> {
        let (path, document) = self.open(parent, field, self.admit(&parent.path(field)?))?;
        self.texts.borrow_mut().insert(path.clone());
        Ok((path, document))
    }

    fn open(
        &self,
        parent: &Document,
        field: &Field<LocalPath>,
        admitted: Result<PathBuf, Unread>,
    ) -> Result<(PathBuf, Document), Error> {
        let (path, refuse) = (parent.path(field)?, |unread| refusal(parent, field, unread));
        let bytes = admitted.and_then(|real| Ok(read(&real, SMALL)?)).map_err(refuse)?;
        let shown = self.written.join(path.strip_prefix(&self.folder).unwrap_or(&path));
        let document = Document::decode(&shown.to_string_lossy(), &bytes)?
            .in_folder(path.parent().unwrap_or(&self.folder));
        if holds_private_key(&document.text) {
            return Err(refuse(Unread("it holds a private key".to_owned(), NO_SECRETS)));
        }
        Ok((path, document))
    }

    /// Measures the file that `field` of `parent` names.
    pub fn binary(
        &self,
        parent: &Document,
        field: &Field<LocalPath>,
    ) -> Result<BinarySource, Error> {
        let file = parent.path(field)?;
        let measured = activity::during(
            Subject::Binary,
            || parent.place(&field.at),
            || self.admit(&file).and_then(|real| Ok(measure(&real)?)),
        );
        let (sha256, size) = measured.map_err(|unread| refusal(parent, field, unread))?;
        Ok(BinarySource::Local { file, sha256, size })
    }

    /// The path with its links resolved, if that is a file we may read.
    fn admit(&self, path: &Path) -> Result<PathBuf, Unread> {
        let outside = Unread(
            "it is missing, hidden, or outside the inventory's folder".to_owned(),
            "an offline plan reads only visible files in that folder; move the file there",
        );
        let of_bases = self.bases.iter().filter_map(|base| base.parent());
        self.admit_within([self.folder.as_path()].into_iter().chain(of_bases), path, outside)
    }

    fn admit_within<'a>(
        &self,
        mut folders: impl Iterator<Item = &'a Path>,
        path: &Path,
        outside: Unread,
    ) -> Result<PathBuf, Unread> {
        let real = match self.access {
            Access::Anywhere => path.canonicalize()?,
            // One answer for missing and forbidden files, so that it tells nothing about the rest
            // of the machine.
            Access::InventoryFolder | Access::Subfolder => folders
                .find_map(|folder| provision_files::resolve_visible(folder, path))
                .ok_or(outside)?,
        };
        if self.secrets.iter().any(|secret| secret.canonicalize().is_ok_and(|path| path == real)) {
            return Err(Unread(
                "the inventory or a playbook names it as a secret".to_owned(),
                NO_SECRETS,
            ));
        }
        if !real.metadata()?.is_file() {
            return Err(Unread("it is not a regular file".to_owned(), "name a file"));
        }
        Ok(real)
    }
}

const NOT_PERMITTED: &str = "check the permissions of the file and of the folders above it";
const NO_SECRETS: &str =
    "plans show what playbooks hold, so give a secret as `content: {file: PATH}`";

fn refusal(parent: &Document, field: &Field<LocalPath>, Unread(cause, hint): Unread) -> Error {
    parent.error(&field.at, format!("cannot read {}: {cause}", field.text), hint)
}

fn measure(path: &Path) -> io::Result<(String, u64)> {
    let mut file = File::open(path)?;
    let (mut hasher, mut size, mut chunk) = (Sha256::new(), 0, Vec::new());
    while file.by_ref().take(1 << 16).read_to_end(&mut chunk)? > 0 {
        hasher.update(&chunk);
        size += chunk.len() as u64;
        chunk.clear();
    }
    Ok((hex::encode(hasher.finalize()), size))
}
