//! Another tool's files, and places in them.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use provision_inventory::Error;
use provision_inventory::input::Document;

#[derive(Clone)]
pub(crate) struct Place {
    pub document: Rc<Document>,
    pub offset: usize,
}

impl Place {
    /// Shows nothing of the line: in a file that cannot be parsed, any line may be part of a key.
    pub fn error(&self, cause: impl AsRef<str>, hint: impl AsRef<str>) -> Error {
        let error = self.document.error(&(self.offset..self.offset), cause, hint);
        Error::in_file(&self.to_string(), error.cause, error.hint)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.document.line_of(&(self.offset..self.offset));
        write!(f, "{}:{line}", self.document.name)
    }
}

pub(crate) fn open(path: &Path) -> Result<Rc<Document>, Error> {
    let bytes = provision_files::read(path, provision_files::SMALL)
        .map_err(|error| unreadable(path, &error))?;
    let document = Document::decode(&path.to_string_lossy(), &bytes);
    document.map(Rc::new).map_err(|error| match error.excerpt {
        Some(at) => Error::in_file(&format!("{}:{}", error.file, at.line), error.cause, error.hint),
        None => error,
    })
}

/// What a folder holds, sorted by name, without hidden files and editors' backups.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = Path::new(".").join(folder).read_dir();
    let names = entries.and_then(|all| all.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<std::ffi::OsString> = names.map_err(|error| unreadable(folder, &error))?;
    names.retain(|name| !matches!(name.as_encoded_bytes(), [b'.', ..] | [.., b'~']));
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

pub(crate) fn exists(path: &Path) -> Result<bool, Error> {
    match path.try_exists() {
        Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(false),
        answer => answer.map_err(|error| unreadable(path, &error)),
    }
}

pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

pub(crate) fn has_yaml_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "yml" || extension == "yaml" || extension == "json")
}

/// Refuses `--config` for a format that has no such file.
pub(crate) fn refuse_config(config: Option<&Path>, tool: &str) -> Result<(), Error> {
    config.map_or(Ok(()), |path| {
        let cause = format!("the inventory is {tool}'s, which takes no separate configuration");
        Err(Error::in_file(&path.to_string_lossy(), cause, "leave out `--config`"))
    })
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    let (cause, hint) = match error.kind() {
        ErrorKind::NotFound => ("there is no such file".to_owned(), "check the path"),
        ErrorKind::IsADirectory => {
            ("it is a folder".to_owned(), "name the file in it that lists the hosts")
        }
        _ => (error.to_string(), "check that this is the right file, and that you may read it"),
    };
    Error::in_file(&path.to_string_lossy(), format!("cannot read it: {cause}"), hint)
}
