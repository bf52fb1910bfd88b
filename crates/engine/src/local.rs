//! Writes files on the controller so that a partial one never has the final name.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use tempfile::NamedTempFile;

use crate::failure::Failure;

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

pub(crate) fn json(document: &impl Serialize) -> Result<String, Failure> {
    let text = serde_json::to_string_pretty(document).map_err(|cause| {
        Failure::bad_input(format!("cannot be stored as JSON: {cause}"), "use paths that are UTF-8")
    })?;
    Ok(text + "\n")
}
