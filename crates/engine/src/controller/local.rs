//! Files on the controller. A partial one never has the final name, and one that cannot be read is
//! never taken for absent.

use std::fs::{File, Permissions};
use std::io;
use std::io::ErrorKind::{FileTooLarge, InvalidInput, NotADirectory, NotFound};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use provision_plan::state::stored;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::{Failure, Kind};

/// The start of a partial file's name. No user would choose it, and `.partial-*` is ignored by git.
const PARTIAL: &str = ".partial-etcdctl-provision-";

pub(crate) fn read_if_present(path: &Path) -> Result<Option<String>, Failure> {
    if_present(path, provision_files::read_stored(path))
}

/// In order of their names. A folder that does not exist has none.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let listed =
        std::fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = if_present(folder, listed)?.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

fn if_present<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, Failure> {
    match read {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        Err(cause) if matches!(cause.kind(), FileTooLarge | InvalidInput) => Err(Failure {
            kind: Kind::BadInput,
            hint: "check that this is the right file".into(),
            ..Failure::local("read", path, &cause)
        }),
        read => read.map(Some).map_err(|cause| Failure::local("read", path, &cause)),
    }
}

/// What the user names for our output may be a slip, so only an empty file or an earlier output of
/// the same `kind` is replaced.
pub(crate) fn require_replaceable(
    path: &Path,
    kind: &str,
    is_of_the_kind: impl FnOnce() -> bool,
) -> Result<(), Failure> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    if !found.is_file() || (found.len() > 0 && !is_of_the_kind()) {
        let message = format!("{} exists and is not {kind}, so it is not replaced", path.display());
        return Err(Failure::bad_input(message, "choose another name, or move that away"));
    }
    Ok(())
}

/// A file beside `path`, private to this user, that vanishes unless it is committed. If this run
/// is killed, the next one that writes in the folder removes it.
pub(crate) fn stage(path: &Path) -> Result<NamedTempFile, Failure> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    remove_partials(folder);
    let staged = std::fs::create_dir_all(folder).and_then(|()| locked_partial(folder));
    staged.map_err(|cause| Failure::local("write in", folder, &cause))
}

/// The lock tells other runs that the file is in use. It ends with the process, however that dies.
fn locked_partial(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let staged = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder)?;
        // Where the file system has no locks, no other run can take one and remove the file.
        let _ = staged.as_file().lock();
        // Another run may have found the file in the moment before it was locked.
        if staged.path().try_exists()? {
            return Ok(staged);
        }
    }
}

/// What cannot be removed is no reason to stop the run that came across it.
fn remove_partials(folder: &Path) {
    let remove = |path: &Path| -> io::Result<()> {
        // NFS locks only files that are open for writing.
        let file = File::options().write(true).open(path)?;
        file.try_lock()?;
        std::fs::remove_file(path)
    };
    for path in entries(folder).unwrap_or_default().iter().filter(|path| is_partial(path)) {
        match remove(path) {
            Ok(()) => tracing::info!("removed {}, which a killed run left", path.display()),
            Err(cause) => tracing::debug!("{} stays: {cause}", path.display()),
        }
    }
}

fn is_partial(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(PARTIAL) && path.symlink_metadata().is_ok_and(|file| file.is_file())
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
    fn a_write_removes_the_partial_files_of_killed_runs_and_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let alive = stage(&path("alive.db")).unwrap();
        // All that a kill does to the file is to close it.
        let (file, killed) = stage(&path("killed.db")).unwrap().keep().unwrap();
        let users = [".partial-backup", "old.db"].map(path);
        users.iter().for_each(|file| std::fs::write(file, "mine").unwrap());
        let link = path(&format!("{PARTIAL}0123456789"));
        std::os::unix::fs::symlink("old.db", &link).unwrap();
        assert!(killed.exists());
        // A child that another test is starting may share the file for a moment.
        file.unlock().unwrap();

        write(&path("next.db"), b"", 0o600).unwrap();

        let mut kept = [&users[..], &[link, alive.path().into(), path("next.db")]].concat();
        kept.sort();
        assert_eq!(entries(folder.path()), Ok(kept));
        assert_eq!(commit(alive, &path("alive.db"), 0o600), Ok(()));
    }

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
