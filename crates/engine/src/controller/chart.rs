//! The one certificate that all pods of Bitnami's etcd chart share, from a CA of their own.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use provision_inventory::Address;
use provision_pki::{Authority, Folder, San, Subject, Usage};
use provision_plan::state::is_peer_name;

use super::client::Credentials;
use crate::{Failure, clock};

#[derive(Debug)]
pub struct Release<'a> {
    /// The name of the StatefulSet and of the Service.
    pub fullname: &'a str,
    pub namespace: &'a str,
    pub cluster_domain: &'a str,
    pub further_names: &'a [Address],
    pub common_name: &'a str,
    pub valid_for: Duration,
}

#[derive(Debug)]
pub struct Certified {
    pub credentials: Credentials,
    pub new_ca: bool,
    pub new_certificate: bool,
}

impl Release<'_> {
    /// The pair is kept beside the CA in `dir`, so that exporting again changes no Secret until
    /// the names change or less than a quarter of `valid_for` is left.
    pub fn certify(&self, dir: &Path) -> Result<Certified, Failure> {
        let (folder, now) = (Folder::new(dir), clock::now());
        if let Some(name) = self.further_names.iter().find(|name| is_peer_name(&name.to_string())) {
            return Err(Failure::bad_input(
                format!("{name} is kept for members of clusters on hosts"),
                "choose another name",
            ));
        }
        let new_ca = folder.read_ca_cert()?.is_none();
        if new_ca {
            folder.create_ca(&Authority::generate(self.fullname, now)?)?;
        }
        let trust = folder.read_ca_cert()?.unwrap_or_default();
        let (name, sans) = (format!("{}.{}.pods", self.fullname, self.namespace), self.sans());

        let kept = folder.read_pair(&name)?;
        let kept = kept.and_then(|pair| Credentials::checked(&trust, pair, now).ok());
        let kept = kept.filter(|Credentials { leaf, .. }| {
            leaf.sans.iter().cloned().collect::<BTreeSet<_>>() == sans
                && leaf.common_name == self.common_name
                && leaf.not_after > now.saturating_add_unsigned(self.valid_for.as_secs() / 4)
        });
        if let Some(credentials) = kept {
            return Ok(Certified { credentials, new_ca, new_certificate: false });
        }

        let key = folder.read_ca_key()?.ok_or_else(|| {
            let message = format!("{} has a CA, but not its key", dir.display());
            Failure::bad_input(message, "put ca-key.pem there, or name another --ca-dir")
        })?;
        let subject = Subject {
            common_name: self.common_name.to_owned(),
            sans: sans.into_iter().collect(),
            usage: Usage::ServerAndClient,
        };
        let pair = Authority::load(&trust, key.expose())?.issue(&subject, now, self.valid_for)?;
        let credentials = Credentials::checked(&trust, pair, now).map_err(|fault| {
            let message = format!("the new certificate cannot be used: {fault}");
            Failure::bad_input(message, "check --valid-for and the CA in --ca-dir")
        })?;
        folder.write_pair(&name, &credentials.pair)?;
        Ok(Certified { credentials, new_ca, new_certificate: true })
    }

    fn sans(&self) -> BTreeSet<San> {
        let Self { fullname, namespace, cluster_domain, .. } = self;
        let endings = [
            String::new(),
            format!(".{namespace}"),
            format!(".{namespace}.svc"),
            format!(".{namespace}.svc.{cluster_domain}"),
        ];
        let names = endings
            .iter()
            .flat_map(|end| [format!("{fullname}{end}"), format!("*.{fullname}-headless{end}")]);
        let further = self.further_names.iter().map(|address| match address {
            Address::Ip(ip) => San::Ip(*ip),
            Address::Dns(name) => San::Dns(name.clone()),
        });
        // The image turns authentication on through loopback, and verifies the server as it does.
        let loopback = [San::Dns("localhost".into()), San::Ip(Ipv4Addr::LOCALHOST.into())];
        names.map(San::Dns).chain(further).chain(loopback).collect()
    }
}
