//! Files on the controller. A partial one never has the final name, and one that cannot be read is
//! never taken for absent.

use std::fs::Permissions;
use std::io::ErrorKind::{FileTooLarge, InvalidData, NotADirectory, NotFound};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use provision_plan::stored;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::failure::{Failure, Kind};

pub(crate) fn read_if_present(path: &Path) -> Result<Option<String>, Failure> {
    if_present(path, provision_files::read_stored(path))
}

/// In order of their names. A folder that does not exist has none.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let listed = std::fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<_> = if_present(folder, listed)?.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

fn if_present<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, Failure> {
    match read {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        Err(cause) if matches!(cause.kind(), FileTooLarge | InvalidData) => Err(Failure {
            kind: Kind::BadInput,
            hint: "check that this is the right file".into(),
            ..Failure::local("read", path, &cause)
        }),
        read => read.map(Some).map_err(|cause| Failure::local("read", path, &cause)),
    }
}

/// A file beside `path`, private to this user, that vanishes unless it is committed.
pub(crate) fn stage(path: &Path) -> Result<NamedTempFile, Failure> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let staged = std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::Builder::new().prefix(".partial-").tempfile_in(folder));
    staged.map_err(|cause| Failure::local("write in", folder, &cause))
}

pub(crate) fn commit(staged: NamedTempFile, path: &Path, mode: u32) -> Result<(), Failure> {
    let commit = || -> io::Result<()> {
        staged.as_file().set_permissions(Permissions::from_mode(mode))?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        Ok(())
    };
    commit().map_err(|cause| Failure::local("write", path, &cause))
}

pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<(), Failure> {
    let mut staged = stage(path)?;
    staged.write_all(content).map_err(|cause| Failure::local("write", path, &cause))?;
    commit(staged, path, mode)
}

pub(crate) fn write_json(path: &Path, document: &impl Serialize, mode: u32) -> Result<(), Failure> {
    write(path, json(document)?.as_bytes(), mode)
}

/// A document that an earlier run may have stored. `hint` says how to go on without it.
pub(crate) fn read_json<T: DeserializeOwned>(
    path: &Path,
    format: u32,
    hint: &str,
) -> Result<Option<T>, Failure> {
    let text = read_if_present(path).map_err(|failure| Failure { hint: hint.into(), ..failure })?;
    let document = text.map(|text| stored::parse(&text, format)).transpose();
    document.map_err(|error| Failure::bad_input(format!("{} {error}", path.display()), hint))
}

pub(crate) fn json(document: &impl Serialize) -> Result<String, Failure> {
    let text = serde_json::to_string_pretty(document).map_err(|cause| {
        Failure::bad_input(format!("cannot be stored as JSON: {cause}"), "use paths that are UTF-8")
    })?;
    Ok(text + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_read_is_not_taken_for_absent() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let read = |name| read_json::<serde_json::Value>(&path(name), 1, "move it away");
        std::fs::write(path("utf-16"), b"\xff\xfe{\0}\0").unwrap();
        // Permissions would not stop root, who runs the tests.
        std::os::unix::fs::symlink("loop", path("loop")).unwrap();

        for absent in ["missing", "missing/below", "utf-16/below"] {
            assert_eq!((read(absent), entries(&path(absent))), (Ok(None), Ok(Vec::new())));
        }
        for unreadable in ["utf-16", "loop"] {
            let message = read(unreadable).unwrap_err().message;
            assert!(message.starts_with(&format!("cannot read {}", path(unreadable).display())));
        }
        assert!(entries(&path("loop")).is_err());
        assert_eq!(entries(folder.path()), Ok(vec![path("loop"), path("utf-16")]));
    }
}
