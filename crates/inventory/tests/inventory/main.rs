//! Inventories and playbooks, read from files as a user would write them.

#![cfg(test)]

mod access;
mod bases;
mod faults;
mod manual;
mod playbooks;
mod reading;

use std::fs;
use std::path::{Path, PathBuf};

use provision_inventory::{Access, Cluster, Error, Rendered, Task, load, parse};
use provision_spec::Arch;
use tempfile::TempDir;

const HEAD: &str = "name: prod\netcd: {version: 3.5.30}\n";
const MEMBERS: &str = "members:
  - {name: a, address: 192.0.2.1}
  - {name: b, address: 192.0.2.2}
  - {name: c, address: 2001:db8::3}
";

fn read(text: impl AsRef<[u8]>) -> Result<Cluster, Error> {
    parse(text, Path::new("cluster.yaml"), Access::Anywhere)
}

fn tasks(cluster: &Cluster, member: &str) -> Vec<Task> {
    let rendered = Rendered {
        flags: "{{ flags }}".into(),
        trust: "pem".into(),
        arch: Arch::Arm64,
        edition: 1,
    };
    cluster.tasks(cluster.member(member).unwrap(), &rendered).unwrap()
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// All that a user could be shown of an error.
fn shown(error: &Error) -> String {
    let mut text = format!("{}\n  hint: {}\n", error.message(), error.hint());
    if let Some(excerpt) = &error.excerpt {
        let indent = excerpt.text[..excerpt.marked.start].chars().count();
        let marks = "^".repeat(excerpt.marked.len());
        text += &format!("  | {}\n  | {:indent$}{marks}\n", excerpt.text.trim_end(), "");
    }
    text
}

/// A folder with a three-member inventory that names the playbook `site.yaml`.
struct Folder(TempDir);

impl Folder {
    fn new(playbook: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("cluster.yaml", format!("{HEAD}{MEMBERS}playbooks: [site.yaml]\n"));
        folder.write("site.yaml", playbook);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn load(&self, access: Access) -> Result<Cluster, Error> {
        load(&self.path("cluster.yaml"), access)
    }

    fn fault(&self, access: Access) -> String {
        shown(&self.load(access).unwrap_err()).replace(&format!("{}/", self.0.path().display()), "")
    }
}
