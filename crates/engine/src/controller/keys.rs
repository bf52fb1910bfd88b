//! The CA and the admin certificate on the controller.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use provision_inventory::{Cluster, Name, Signing};
use provision_pki::{Authority, BACKDATE, Folder};
use provision_plan::planners::certs::is_reserved;
use provision_plan::state::{
    self, ADMIN, ClientCertificate, Controller, Holder, Issued, Leaf, Ledger,
};

use super::pem::{authorities, describe, leaf, lowest_first};
use super::{local, revoked};
use crate::{Failure, clock};

pub(crate) struct Keys {
    pub folder: Folder,
    /// The CA whose key this controller has.
    pub signer: Option<Authority>,
    /// In PEM: the CA that signs, and then those above it.
    pub chain: String,
    pub facts: Controller,
}

impl Keys {
    /// A missing key is a fact and not an error: only a plan that signs something needs it.
    pub fn load(cluster: &Cluster) -> Result<Self, Failure> {
        let tls = &cluster.tls;
        let mut keys = Self {
            folder: Folder::new(&tls.dir),
            signer: None,
            chain: String::new(),
            facts: Controller::default(),
        };
        if !tls.enabled {
            return Ok(keys);
        }
        keys.facts.key_exposed = keys.folder.exposes_ca_key();
        let published = keys.folder.read_ca_cert()?;
        if let Some(pem) = &published {
            keys.facts.published = bundle(pem, &tls.dir.join("ca.pem"))?;
        }
        for path in &tls.trust {
            keys.facts.also_trusted.extend(bundle(&read(path)?, path)?);
        }

        let (chain, key) = match &tls.ca {
            Some(own) => {
                let key = match &own.signing {
                    Signing::Key(key) => key.read().map(Some).map_err(|error| error.to_string()),
                    Signing::Program { .. } => Ok(None),
                    Signing::Ticket => {
                        Err("tls.ca has neither a key nor a program that signs".to_owned())
                    }
                };
                (lowest_first(bundle(&read(&own.cert)?, &own.cert)?), key)
            }
            None => {
                let key = keys.folder.read_ca_key()?.map(|key| key.expose().to_owned());
                // Halfway through a rotation ca.pem holds two CAs, and the key says which is ours.
                let all = keys.facts.published.iter();
                let fits = |ca: &&state::Authority| {
                    key.iter().any(|key| provision_pki::key_matches(&ca.pem, key))
                };
                let ours = all.clone().find(fits).into_iter().chain(all).take(1).cloned().collect();
                (
                    ours,
                    key.map(Some)
                        .ok_or(format!("{} is missing", tls.dir.join("ca-key.pem").display())),
                )
            }
        };
        keys.chain = chain.iter().map(|ca| ca.pem.as_str()).collect();
        keys.facts.ca = chain.first().cloned();
        match key {
            Ok(Some(key)) if !chain.is_empty() => {
                let signer = Authority::load(&keys.chain, &key)?;
                keys.facts.ca = chain.into_iter().find(|ca| ca.fingerprint == signer.fingerprint());
                keys.signer = Some(signer);
            }
            Ok(_) => {}
            Err(cause) => keys.facts.key_missing = Some(cause),
        }
        let known = keys.facts.ca.iter().chain(&keys.facts.published);
        let known: String = known.map(|ca| ca.pem.as_str()).collect();
        let admin = keys.folder.read_pair(ADMIN)?;
        keys.facts.admin = admin.and_then(|pair| leaf(&pair.cert, pair.key.expose(), &known).ok());
        keys.facts.clients = clients(cluster, &keys.facts);
        keys.facts.revoked = revoked::read(cluster)?;
        Ok(keys)
    }
}

/// The files in `tls.dir` that `certs issue` has written, with the options that they show.
fn clients(cluster: &Cluster, facts: &Controller) -> Ledger {
    let tls = &cluster.tls;
    let is_external = tls.ca.is_some() && tls.ca_key().is_none();
    let clients = local_certificates(cluster, drop).into_iter().filter_map(
        |LocalCertificate { file, is_ours, leaf }| {
            let name = file.strip_suffix(".pem")?.parse::<Name>().ok()?.to_string();
            let is_named_so = leaf.common_name.is_empty()
                || leaf.common_name == ClientCertificate::plain(&name).subject.common_name;
            let is_a_client = name == ADMIN || !is_reserved(&name);
            let ca = facts
                .published
                .iter()
                .chain(&facts.ca)
                .find(|ca| leaf.signer.as_ref() == Some(&ca.fingerprint));
            // Only our own signing shows what was asked for, and only where the CA's end has not cut it short.
            let seconds = leaf.not_after.abs_diff(leaf.not_before.saturating_add(BACKDATE));
            let is_own = !is_external && ca.is_some_and(|ca| leaf.not_after < ca.not_after);
            let valid_for = Some(Duration::from_secs(seconds))
                .filter(|asked| is_own && *asked != tls.valid_for);
            let holder =
                Holder::Client(ClientCertificate { name, subject: leaf.subject(), valid_for });
            ((is_ours || is_external) && is_named_so && is_a_client && ca.is_some())
                .then(|| (leaf.serial.clone(), Issued::new(&leaf, holder)))
        },
    );
    clients.collect()
}

/// Makes the cluster's CA unless there is one, and returns whether it did.
pub fn create_ca(cluster: &Cluster) -> Result<bool, Failure> {
    let keys = Keys::load(cluster)?;
    if keys.facts.ca.is_some() {
        return Ok(false);
    }
    keys.folder.create_ca(&Authority::generate(cluster.name.as_str(), clock::now())?)?;
    Ok(true)
}

/// A certificate in `tls.dir`.
#[derive(Debug, Clone)]
pub struct LocalCertificate {
    pub file: String,
    /// Its subject shows that we have made it.
    pub is_ours: bool,
    /// Its signer is looked for in `ca.pem`. A CA is taken for its own.
    pub leaf: Leaf,
}

/// Each CA in `ca.pem`, and the first certificate of every other file.
pub fn local_certificates(
    cluster: &Cluster,
    unreadable: impl Fn(Failure),
) -> Vec<LocalCertificate> {
    let paths = local::entries(&cluster.tls.dir).map_err(&unreadable).unwrap_or_default();
    let files = paths.iter().filter_map(|path| Some((path.file_name()?.to_str()?, path)));
    let files = files.filter(|(name, _)| {
        name.ends_with(".pem") && !name.ends_with("-key.pem") && !name.starts_with("retired-")
    });
    let texts: BTreeMap<_, _> = files
        .filter_map(|(file, path)| {
            Some((file, local::read_if_present(path).map_err(&unreadable).ok()??))
        })
        .collect();
    let mut all = Vec::new();
    for (&file, text) in &texts {
        let chain = provision_pki::inspect(text).unwrap_or_else(|error| {
            let message = format!("cannot read {}: {error}", cluster.tls.dir.join(file).display());
            unreadable(Failure { message, ..error.into() });
            Vec::new()
        });
        for cert in chain.iter().take(if file == "ca.pem" { chain.len() } else { 1 }) {
            let mut leaf = describe(cert, text, texts.get("ca.pem").map_or("", String::as_str));
            leaf.signer = cert.is_ca.then(|| cert.fingerprint.clone()).or(leaf.signer);
            all.push(LocalCertificate { file: file.to_owned(), is_ours: cert.is_ours, leaf });
        }
    }
    all
}

fn read(path: &Path) -> Result<String, Failure> {
    provision_files::read_text(path).map_err(|cause| {
        Failure::bad_input(
            format!("cannot read {}: {cause}", path.display()),
            "correct tls.ca or tls.trust",
        )
    })
}

fn bundle(pem: &str, path: &Path) -> Result<Vec<state::Authority>, Failure> {
    let refuse =
        |cause: String, hint| Failure::bad_input(format!("{}: {cause}", path.display()), hint);
    let all =
        provision_pki::inspect(pem).map_err(|error| refuse(error.to_string(), error.hint()))?;
    match all.iter().find(|cert| !cert.is_ca) {
        Some(cert) => {
            let hint = "give the certificate of the CA, not one that it has issued".to_owned();
            Err(refuse(format!("the certificate of {:?} is not a CA's", cert.common_name), hint))
        }
        None => Ok(authorities(pem)),
    }
}
