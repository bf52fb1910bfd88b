//! KubeKey's files, which are Kubernetes-style documents told apart by their `kind`.

mod cluster;
mod inventory;

use std::path::Path;

use provision_inventory::Error;

use crate::node::{Fields, Node};
use crate::notes::{Notes, default};
use crate::{Draft, Ssh, Value, source, yaml};

const GROUP: &str = "kubekey.kubesphere.io/";

pub(super) fn read(
    trees: &[Node],
    path: &Path,
    config: Option<&Path>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    check_kinds(trees)?;
    let mut found = trees.iter().filter(|tree| is(tree, "Cluster") || is(tree, "Inventory"));
    let Some(tree) = found.next() else {
        return Err(Error::in_file(
            &path.to_string_lossy(),
            format!(
                "no document has `kind: Cluster` or `Inventory` and an `apiVersion` in {GROUP}"
            ),
            "name the file that lists the hosts; a Config beside it is read too",
        ));
    };
    if let Some(second) = found.next() {
        let hint = "give each cluster a file of its own";
        return Err(second.at.error("a second cluster starts here", hint));
    }
    let mut fields = Fields::of(tree, "the document")?;
    let name = notes.read(fields.section("metadata")?.take("name"));
    let spec = Fields::of(&spec(tree)?, "`spec`")?;
    let (tool, draft) = match (version(tree), is(tree, "Cluster")) {
        (Some(version @ ("v1alpha1" | "v1alpha2")), true) => {
            source::refuse_config(config, &format!("KubeKey {version}"))?;
            (version, cluster::read(spec, &tree.at, version == "v1alpha1", notes)?)
        }
        (Some("v1"), false) => {
            let config = find_config(trees, path, config, notes)?;
            ("v4", inventory::read(spec, &tree.at, config.as_ref(), notes)?)
        }
        _ => {
            return Err(tree.get("apiVersion").unwrap_or(tree).at.error(
                "this `apiVersion` is not known for this `kind`",
                "a Cluster is v1alpha1 or v1alpha2, and an Inventory is v1",
            ));
        }
    };
    notes.leftovers(fields, |key| !["apiVersion", "kind", "spec", "status"].contains(&key));
    notes.predicted("settings that the file does not give are KubeKey's defaults");
    Ok(Draft { origin: format!("{}, read as KubeKey {tool}", path.display()), name, ..draft })
}

fn version(tree: &Node) -> Option<&str> {
    tree.get("apiVersion")?.text()?.strip_prefix(GROUP)
}

fn is(tree: &Node, kind: &str) -> bool {
    version(tree).is_some() && tree.get("kind").and_then(Node::text) == Some(kind)
}

/// A document with a mistyped `kind` would be passed over, and its values with it.
fn check_kinds(trees: &[Node]) -> Result<(), Error> {
    const KINDS: [&str; 6] = ["Cluster", "Inventory", "Config", "Manifest", "Pipeline", "Playbook"];
    let is_odd = |tree: &&Node| version(tree).is_some() && !KINDS.iter().any(|kind| is(tree, kind));
    trees.iter().find(is_odd).map_or(Ok(()), |tree| {
        Err(tree.get("kind").unwrap_or(tree).at.error(
            "this document's `kind` is missing, or is not one of KubeKey's",
            "write exactly `Cluster`, `Inventory` or `Config`",
        ))
    })
}

fn spec(tree: &Node) -> Result<Node, Error> {
    let missing = || tree.at.error("this document has no `spec`", "check its indentation");
    tree.get("spec").cloned().ok_or_else(missing)
}

/// The `spec` of the Config: the one named, else the one in the same file, else the one beside it.
fn find_config(
    trees: &[Node],
    path: &Path,
    named: Option<&Path>,
    notes: &mut Notes,
) -> Result<Option<Node>, Error> {
    let mut found = match named {
        Some(named) => yaml::load(&source::open(named)?, notes)?,
        None => trees.to_vec(),
    };
    found.retain(|tree| is(tree, "Config"));
    if let Some(named) = named.filter(|_| found.is_empty()) {
        let hint = "name the file that `kk` was given with --config";
        return Err(Error::in_file(&named.to_string_lossy(), "it holds no KubeKey Config", hint));
    }
    if found.is_empty() {
        let beside = source::list(source::folder_of(path))?;
        for file in beside.iter().filter(|file| source::has_yaml_extension(file) && file.is_file())
        {
            // Other files in the folder are none of our business, however broken.
            let Ok(document) = source::open(file) else { continue };
            if document.text.contains(GROUP) {
                let mut remarks = Notes::default();
                let trees = yaml::load(&document, &mut remarks)?;
                check_kinds(&trees)?;
                if trees.iter().any(|tree| is(tree, "Config")) {
                    notes.remarks.append(&mut remarks.remarks);
                    notes.predicted(format!("{} is the Config that goes with it", document.name));
                }
                found.extend(trees.into_iter().filter(|tree| is(tree, "Config")));
            }
        }
    }
    match found.as_slice() {
        [] => {
            notes.ask("no Config was found; if `kk` was given one, import again with --config");
            Ok(None)
        }
        [only] => spec(only).map(Some),
        [first, second, ..] => Err(second.at.error(
            format!("this is a second Config, after the one at {}", first.at),
            "name a file that holds only the right one with --config",
        )),
    }
}

/// KubeKey does not read `~/.ssh/config`, and gives sudo the login password.
fn with_defaults(ssh: Ssh) -> Ssh {
    let user = ssh.user.or(default("root"));
    let needs_sudo = user != Value::Known("root".to_owned());
    Ssh {
        port: ssh.port.or(default("22")),
        sudo_password: ssh.password.clone().filter(|_| needs_sudo),
        user,
        ..ssh
    }
}
