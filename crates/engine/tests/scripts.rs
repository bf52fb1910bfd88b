//! What only one script may do on a host.

#![cfg(test)]

use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The engine's files that have a line of which `holds` is true.
fn files_with(holds: impl Fn(&str) -> bool) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = sources(&root);
    found.retain(|path| std::fs::read_to_string(path).unwrap().lines().any(&holds));
    found.sort();
    found.iter().map(|path| path.strip_prefix(&root).unwrap().display().to_string()).collect()
}

#[test]
fn one_script_acts_on_the_members_unit() {
    let acts = |line: &str| {
        let verbs = [" start ", " stop ", " restart ", " kill ", "set_enabled ", "retire "];
        line.contains("\"$unit\"") && verbs.iter().any(|verb| line.contains(verb))
    };
    assert_eq!(files_with(acts), ["service/control.sh"]);
}

/// `files.sh` removes only folders of ours that hold no data, and `etcdctl.sh` its own pipes.
#[test]
fn one_script_deletes_data() {
    let deletes =
        |line: &str| ["rm -r", "rm -fr", " -delete"].iter().any(|words| line.contains(words));
    assert_eq!(files_with(deletes), ["execute/data.sh", "execute/files.sh", "workflow/etcdctl.sh"]);
}
