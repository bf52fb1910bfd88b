//! The CA and the admin certificate on the controller.

use std::collections::BTreeMap;
use std::path::Path;

use provision_inventory::{Address, Cluster};
use provision_pki::{Authority, Folder, Pair, Request, San, Usage};
use provision_plan::state;
use provision_plan::state::Controller;
use provision_plan::step::ClientCertificate;

use super::local;
use super::pem::{authorities, leaf};
use crate::{Failure, clock};

pub(crate) struct Keys {
    pub folder: Folder,
    /// The CA that this controller can sign with.
    pub signer: Option<Authority>,
    pub facts: Controller,
}

impl Keys {
    /// A missing key is a fact and not an error: only a plan that signs something needs it.
    pub fn load(cluster: &Cluster) -> Result<Self, Failure> {
        let tls = &cluster.tls;
        let mut keys =
            Self { folder: Folder::new(&tls.dir), signer: None, facts: Controller::default() };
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
                let key = own.key.as_ref().ok_or("tls.ca has no key".to_owned());
                let key = key.and_then(|key| key.read().map_err(|error| error.to_string()));
                (bundle(&read(&own.cert)?, &own.cert)?, key)
            }
            None => {
                let key = keys.folder.read_ca_key()?.map(|key| key.expose().to_owned());
                // Halfway through a rotation ca.pem holds two CAs, and the key says which is ours.
                let all = keys.facts.published.iter();
                let fits = |ca: &&state::Authority| {
                    key.iter().any(|key| provision_pki::key_matches(&ca.pem, key))
                };
                let ours = all.clone().find(fits).into_iter().chain(all).take(1).cloned().collect();
                (ours, key.ok_or(format!("{} is missing", tls.dir.join("ca-key.pem").display())))
            }
        };
        match key {
            Ok(key) if !chain.is_empty() => {
                let pem: String = chain.iter().map(|ca| ca.pem.as_str()).collect();
                let signer = Authority::load(&pem, &key)?;
                keys.facts.ca = chain.into_iter().find(|ca| ca.fingerprint == signer.fingerprint());
                keys.signer = Some(signer);
            }
            Ok(_) => {}
            Err(cause) => {
                (keys.facts.ca, keys.facts.key_missing) = (chain.into_iter().next(), Some(cause))
            }
        }

        let known = keys.facts.ca.iter().chain(&keys.facts.published);
        let known: String = known.map(|ca| ca.pem.as_str()).collect();
        let admin = keys.folder.read_pair("admin")?;
        keys.facts.admin = admin.and_then(|pair| leaf(&pair.cert, pair.key.expose(), &known).ok());
        Ok(keys)
    }
}

pub(crate) fn issue(
    signer: &Authority,
    wanted: &ClientCertificate,
    now: i64,
) -> Result<Pair, Failure> {
    let san = |address: &Address| match address {
        Address::Ip(ip) => San::Ip(*ip),
        Address::Dns(name) => San::Dns(name.clone()),
    };
    Ok(signer.issue(&Request {
        common_name: wanted.common_name.clone(),
        sans: wanted.sans.iter().map(san).collect(),
        usage: if wanted.server { Usage::ServerAndClient } else { Usage::Client },
        now,
        valid_for: wanted.valid_for,
    })?)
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
    pub fingerprint: String,
    /// The fingerprint of its CA, if that is in `ca.pem`.
    pub signer: Option<String>,
    pub is_ca: bool,
    pub names: Vec<String>,
    pub not_after: i64,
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
            let common_name =
                (!cert.common_name.is_empty()).then(|| format!("CN={}", cert.common_name));
            all.push(LocalCertificate {
                file: file.to_owned(),
                fingerprint: cert.fingerprint.clone(),
                signer: texts.get("ca.pem").and_then(|cas| provision_pki::signer(text, cas)),
                is_ca: cert.is_ca,
                names: common_name
                    .into_iter()
                    .chain(cert.sans.iter().map(ToString::to_string))
                    .collect(),
                not_after: cert.not_after,
            });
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
