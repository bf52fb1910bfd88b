//! Playbooks: lists of what a host should have, compiled once and rendered for each member.

pub mod builtin;
mod compile;
pub mod order;
pub mod render;
mod syntax;
mod template;
mod values;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::activity::Subject;
use crate::input::{Document, Field, Files, LocalPath};
use crate::{Error, activity};
use compile::{Compiled, Home, compile};

/// One of the user's playbooks. It is cheap to clone.
#[derive(Clone)]
pub struct Playbook {
    pub file: PathBuf,
    /// Changes when the playbook, or a template or binary that it names, changes.
    pub sha256: String,
    pub(crate) compiled: Arc<Compiled>,
}

impl fmt::Debug for Playbook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Playbook");
        fields.field("file", &self.file).field("sha256", &self.sha256).finish_non_exhaustive()
    }
}

impl PartialEq for Playbook {
    fn eq(&self, other: &Self) -> bool {
        self.file == other.file && self.sha256 == other.sha256
    }
}

impl Eq for Playbook {}

pub(crate) fn load_all(
    inventory: &Document,
    listed: &[Field<LocalPath>],
    files: &Files,
) -> Result<Vec<Playbook>, Error> {
    let mut playbooks: Vec<Playbook> = Vec::new();
    for field in listed {
        let (file, document) = files.text(inventory, field)?;
        if playbooks.iter().any(|earlier| earlier.file == file) {
            return Err(inventory.error(&field.at, "this playbook is listed twice", "keep one"));
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let home = Home::Folder(files);
        let place = document.name.clone();
        let compiled =
            activity::during(Subject::Document, || place, || compile(&name, document, home));
        let compiled = Arc::new(compiled?);
        playbooks.push(Playbook { file, sha256: compiled.sha256.clone(), compiled });
    }
    Ok(playbooks)
}
