//! `extends`: the files that an inventory is laid over.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Error;
use crate::input::{Document, Field, Files, Shape, Tree};

/// It bounds the work that a file can ask of us.
const MOST_BASES: usize = 32;

/// The files, from the lowest to the inventory itself.
#[derive(Default)]
struct Layers {
    trees: Vec<Tree>,
    /// Those that lead to the one being read, by their real paths, with their names.
    open: Vec<(PathBuf, String)>,
}

/// The inventory at `path` over all its bases, which `files` notes.
pub(super) fn merge(
    document: &Arc<Document>,
    path: &Path,
    files: &mut Files,
) -> Result<Tree, Error> {
    let mut layers = Layers::default();
    let own = layers.read(document, path, files)?;
    let bases = layers.trees.into_iter().reduce(|lower, upper| upper.over(lower));
    let Some(bases) = bases else { return Ok(own) };
    let mut merged = own.over(bases);
    merged.drop_withdrawn();
    Ok(merged)
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

impl Layers {
    /// Adds the file's bases, and returns what it says itself.
    fn read(
        &mut self,
        document: &Arc<Document>,
        path: &Path,
        files: &mut Files,
    ) -> Result<Tree, Error> {
        let mut own = Tree::of(document)?;
        let named = match own.take("extends") {
            Some(Tree { shape: Shape::List(items), .. }) => items,
            other => Vec::from_iter(other),
        };
        self.open.push((real(path), document.name.clone()));
        for entry in named {
            let Shape::Scalar(text) = &entry.shape else {
                return Err(entry.error(
                    "`extends` must name a file, or a list of files",
                    "write `extends: base.yaml`, or remove it",
                ));
            };
            let (path, base) = files.base(document, &Field::new(text.clone(), entry.at()))?;
            if let Some(first) = self.open.iter().position(|(open, _)| *open == real(&path)) {
                let circle = self.open.iter().skip(first).map(|(_, name)| name.as_str());
                let circle = Vec::from_iter(circle.chain([base.name.as_str()])).join(" extends ");
                return Err(entry.error(
                    &format!("this goes round in a circle: {circle}"),
                    "move what they share into a file that extends none of them",
                ));
            }
            // Read again, a base that two others share would undo what the first has changed.
            if files.bases.iter().any(|known| real(known) == real(&path)) {
                continue;
            }
            if files.bases.len() == MOST_BASES {
                let cause = format!("an inventory has at most {MOST_BASES} bases");
                return Err(entry.error(&cause, "join some of them"));
            }
            files.bases.push(path.clone());
            let tree = self.read(&Arc::new(base), &path, files)?;
            if !matches!(tree.shape, Shape::Mapping(_)) {
                let hint = "a base has the keys of an inventory, such as `etcd` and `ssh`";
                return Err(tree.error("this must be a mapping of keys to values", hint));
            }
            self.trees.push(tree);
        }
        self.open.pop();
        Ok(own)
    }
}
