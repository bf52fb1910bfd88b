//! From the text of an inventory to a [`Cluster`].

mod auth;
mod backup;
mod bases;
mod data_dir;
mod members;
mod sections;
mod store;
mod syntax;
mod values;
mod warnings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::activity::{self, Subject};
use crate::input::{Document, Files, Tree, span_of};
use crate::{Access, Cluster, Error, SecretRef, Sources, playbook};

/// Reads and checks an inventory and its playbooks. It reads no secret, key or etcd binary.
pub fn load(path: &Path, access: Access) -> Result<Cluster, Error> {
    Ok(load_with_origins(path, access)?.0)
}

/// The same, with each value as it is written.
pub fn load_with_origins(path: &Path, access: Access) -> Result<(Cluster, Tree), Error> {
    activity::during(
        Subject::Document,
        || path.display().to_string(),
        || check(&Files::beside(path, access)?.read_inventory(path)?, path, access),
    )
}

/// The inventory over its bases, unchecked, and those files.
pub fn merged(path: &Path, access: Access) -> Result<(Tree, Vec<PathBuf>), Error> {
    let read = || {
        let mut files = Files::beside(path, access)?;
        let own = decode(&files.read_inventory(path)?, path, &files)?;
        Ok((bases::merge(&own, path, &mut files)?, files.bases))
    };
    activity::during(Subject::Document, || path.display().to_string(), read)
}

fn decode(text: &[u8], path: &Path, files: &Files) -> Result<Arc<Document>, Error> {
    Ok(Document::decode(&path.to_string_lossy(), text)?.in_folder(&files.folder).into())
}

/// Like [`load`], for an inventory that is taken to be at `path`, whether it is there or not.
pub fn parse(text: impl AsRef<[u8]>, path: &Path, access: Access) -> Result<Cluster, Error> {
    Ok(check(text.as_ref(), path, access)?.0)
}

fn check(text: &[u8], path: &Path, access: Access) -> Result<(Cluster, Tree), Error> {
    let mut files = Files::beside(path, access)?;
    let mut document = decode(text, path, &files)?;
    let tree = bases::merge(&document, path, &mut files)?;
    if !files.bases.is_empty() {
        document = tree.to_document().into();
    }
    let written: syntax::Inventory = document.parse()?;

    let reader = Reader { document: &document, folder: &files.folder };
    let name = document.get(&written.name)?;
    let etcd = reader.etcd(&written.etcd)?;
    let ssh = reader.ssh(&written.ssh, &crate::Ssh::default())?;
    let mut cluster = Cluster {
        protect: document.optional(&written.protect)?.unwrap_or(false),
        folder: files.folder.clone(),
        tls: reader.tls(&written.tls, &name)?,
        members: reader.members(&written, &etcd, &ssh)?,
        auth: written.auth.as_ref().map(|auth| reader.auth(&auth.value)).transpose()?,
        root_login: None,
        backup: None,
        store: None,
        playbooks: Vec::new(),
        preferred_leaders: Vec::new(),
        window: document.optional(&written.maintenance.window)?,
        sources: Sources::default(),
        warnings: Vec::new(),
        name,
        etcd,
        ssh,
    };
    cluster.preferred_leaders = reader.preferred_leaders(&written.leader, &cluster)?;
    if let Some(backup) = &written.backup {
        let at = span_of(&backup.referenced);
        cluster.backup = reader.backup(&backup.value, &at, &cluster)?;
        cluster.store = reader.store(&backup.value, &at)?;
    }
    if let Some(auth) = written.auth.as_ref().filter(|_| !cluster.tls.enabled) {
        let login =
            cluster.auth.take().filter(|auth| auth.roles.is_empty() && auth.users.is_empty());
        cluster.root_login = login.and_then(|auth| auth.root_password);
        if cluster.root_login.is_none() {
            let cause = "`auth` needs TLS, or passwords would travel in the clear";
            let hint = "set `tls.enabled: true`; if authentication was turned on by hand, give only `root_password`";
            return Err(document.error(&span_of(&auth.referenced), cause, hint));
        }
    }
    reader.require_binaries_apart(&written.etcd, &cluster)?;
    cluster.warnings = warnings::about(&cluster);

    files.secrets = secret_files(&cluster);
    cluster.playbooks = playbook::load_all(&document, &written.playbooks, &files)?;
    // A task may name as its template what a later one turns out to keep secret.
    let secrets = cluster.playbooks.iter().flat_map(|playbook| playbook.compiled.secret_files());
    if let secrets @ [_, ..] = &Vec::from_iter(secrets.cloned())[..] {
        files.secrets.extend_from_slice(secrets);
        cluster.playbooks = playbook::load_all(&document, &written.playbooks, &files)?;
    }
    crate::cluster::tasks::check(&cluster)?;
    let inventory = files.folder.join(path.file_name().unwrap_or_default());
    cluster.sources = Sources { inventory, bases: files.bases, texts: files.texts.into_inner() };
    Ok((cluster, tree))
}

/// The JSON Schema of an inventory.
pub fn schema() -> serde_json::Value {
    let mut schema = Document::schema::<syntax::Inventory>();
    // A file that has a base, or is one, may leave any of these to the others.
    let mut required = |place: &str| {
        schema.pointer_mut(place).and_then(|rules| rules.as_object_mut()?.remove("required"))
    };
    let whole = serde_json::json!({
        "required": required(""),
        "properties": {
            "etcd": {"required": required("/properties/etcd")},
            "tls": {"properties": {"ca": {"required": required("/properties/tls/properties/ca")}}},
        },
    });
    let stands_alone = serde_json::json!({"required": ["name"], "not": {"required": ["extends"]}});
    if let Some(rules) = schema.as_object_mut() {
        rules.extend([("if".into(), stands_alone), ("then".into(), whole)]);
    }
    schema
}

/// An inventory to start from. It is valid if `name` is a valid [`Name`](crate::Name).
pub fn starter(name: impl std::fmt::Display) -> String {
    let name = name.to_string();
    let reads_as_text = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && crate::name::is_made_of(&name, "._-")
        && !["null", "true", "false"].contains(&name.to_lowercase().as_str());
    let name = if reads_as_text { name } else { serde_json::Value::from(name).to_string() };
    include_str!("starter.yaml").replace("NAME", &name)
}

/// Turns the sections of one inventory into their checked forms.
struct Reader<'a> {
    document: &'a Document,
    folder: &'a Path,
}

fn secret_files(cluster: &Cluster) -> Vec<PathBuf> {
    let logins = || cluster.members.iter().map(|member| &member.ssh).chain([&cluster.ssh]);
    let references = logins()
        .flat_map(|ssh| [&ssh.password, &ssh.sudo_password])
        .chain(cluster.auth.iter().map(|auth| &auth.root_password))
        .chain([&cluster.root_login])
        .chain(cluster.store.iter().map(|store| &store.identity))
        .chain(cluster.auth.iter().flat_map(|auth| auth.users.values()).map(|user| &user.password))
        .flatten()
        .chain(cluster.tls.ca_key())
        .filter_map(SecretRef::file);
    references.chain(logins().filter_map(|ssh| ssh.key.as_ref())).cloned().collect()
}
