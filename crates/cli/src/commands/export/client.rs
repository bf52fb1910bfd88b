//! The certificate that an export names, and where its files will be.

use std::path::PathBuf;

use clap::Args;
use provision_engine::controller::client::Credentials;
use provision_engine::{Failure, clock};
use provision_inventory::Cluster;

use provision_plan::state::{ADMIN, renewal_margin, timestamp};

use crate::context::Context;

#[derive(Debug, Args)]
pub struct Client {
    /// A certificate from `certs issue` [default: admin]
    #[arg(long = "client", value_name = "NAME")]
    pub name: Option<String>,
    /// The folder in which the program will find the files [default: tls.dir]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    cert_dir: Option<PathBuf>,
}

/// How the holder of a certificate shows who it is, where `auth` is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Login {
    /// A person, for whom the admin certificate is meant.
    Operator,
    /// A program that is the user whom the certificate names.
    CommonName,
    /// A program that has a password, or needs no user.
    Otherwise,
}

pub struct Files {
    pub ca: String,
    pub cert: String,
    pub key: String,
    pub common_name: String,
    /// Which files to copy, for the top of a document.
    pub comment: String,
}

impl Client {
    /// `None` for a cluster without TLS.
    pub fn files(
        &self,
        context: &Context,
        cluster: &Cluster,
        login: Login,
    ) -> Result<Option<Files>, Failure> {
        if !cluster.tls.enabled {
            return self.unused("this cluster has no TLS").map(|()| None);
        }
        let name = self.name.as_deref().unwrap_or(ADMIN);
        let credentials = credentials(context, cluster, name, login)?;
        let dir = self.cert_dir.as_ref().unwrap_or(&cluster.tls.dir);
        let path = |file: &str| {
            dir.join(file).into_os_string().into_string().map_err(|_| {
                let message = format!("{} is not UTF-8 text", dir.display());
                Failure::bad_input(message, "name another folder with --cert-dir")
            })
        };
        let (cert, key) = (format!("{name}.pem"), format!("{name}-key.pem"));
        Ok(Some(Files {
            ca: path("ca.pem")?,
            cert: path(&cert)?,
            key: path(&key)?,
            common_name: credentials.leaf.common_name,
            comment: format!(
                "Needs ca.pem, {cert} and {key} from tls.dir, and no other file of it.\n\
                 The certificate expires on {}.",
                timestamp::date(credentials.leaf.not_after)
            ),
        }))
    }

    /// Refuses flags that would have no effect, for this `reason`.
    pub fn unused(&self, reason: &str) -> Result<(), Failure> {
        if self.name.is_none() && self.cert_dir.is_none() {
            return Ok(());
        }
        let message = format!("no certificate is needed: {reason}");
        Err(Failure::bad_input(message, "leave out --client and --cert-dir"))
    }
}

pub fn credentials(
    context: &Context,
    cluster: &Cluster,
    name: &str,
    login: Login,
) -> Result<Credentials, Failure> {
    let credentials = Credentials::load(cluster, name)?;
    let (leaf, warn) = (&credentials.leaf, |warning: &str| context.terminal.warn(warning));
    if name == ADMIN && login != Login::Operator {
        warn("this is the admin certificate; `certs issue NAME` makes one for --client NAME");
    }
    if leaf.not_after
        < clock::now().saturating_add(renewal_margin(&cluster.tls, leaf.not_before, leaf.not_after))
    {
        warn(&format!("{name}.pem expires on {}", timestamp::date(leaf.not_after)));
    }
    let user = &leaf.common_name;
    let unknown = cluster.auth.as_ref().is_some_and(|auth| !auth.accounts().contains_key(user));
    if unknown && login != Login::Otherwise {
        warn(&match user.as_str() {
            "" => format!("{name}.pem names no user, so its holder needs a password as well"),
            _ => format!("{name}.pem is the user {user}, whom auth.users does not declare"),
        });
    }
    Ok(credentials)
}

fn absolute(text: &str) -> Result<PathBuf, &'static str> {
    text.starts_with('/').then(|| text.into()).ok_or("write an absolute path")
}
