//! Secrets and values for Bitnami's etcd chart.
//!
//! The inventory is never read. Whoever can read the pods' Secret is a peer and a client of every
//! cluster that trusts its CA, so a release gets a CA of its own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use provision_engine::controller::chart::Release;
use provision_engine::{Event, Failure};
use provision_inventory::{Address, SecretRef};
use serde_json::json;

use super::kubernetes::{CA, CERT, KEY, label, subdomain};
use super::{Document, Exported, kubernetes};
use crate::context::Context;
use crate::flags::duration;

/// It has the tags that the chart asks for.
const IMAGE: &str = "bitnamilegacy/etcd";
const PASSWORD_KEY: &str = "etcd-root-password";
/// A pod's label holds the StatefulSet's name and a hash, in 63 characters.
const LONGEST_NAME: usize = 52;

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  etcdctl-provision export helm -n shop --only secrets | kubectl apply -f -
  etcdctl-provision export helm -n shop --only values > values.yaml

Give both the same flags.")]
pub struct Helm {
    /// The Helm release
    #[arg(long, value_name = "NAME", default_value = "etcd", value_parser = label)]
    release: String,
    /// Its namespace
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = label)]
    namespace: String,
    /// Print one part [default: the Secrets, then the values]
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// The number of members
    #[arg(long, value_name = "COUNT", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=25))]
    replicas: u8,
    /// The StatefulSet's name [default: the release, with -etcd unless it has that word]
    #[arg(long, value_name = "NAME", value_parser = label)]
    fullname: Option<String>,
    /// The DNS domain of the Kubernetes cluster
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = subdomain)]
    cluster_domain: String,
    /// A further DNS name or IP address
    #[arg(long = "san", value_name = "NAME", value_delimiter = ',')]
    sans: Vec<Address>,
    /// Leave the common name out, as clients of the JSON gateway need
    #[arg(long)]
    empty_cn: bool,
    /// How long a new certificate lasts
    #[arg(long, value_name = "TIME", default_value = "730d", value_parser = duration)]
    valid_for: Duration,
    /// The folder of the CA, which is made if there is none [default: pki/helm/NAMESPACE/FULLNAME]
    #[arg(long, value_name = "DIR")]
    ca_dir: Option<PathBuf>,
    /// Print a Secret with the root password in this variable [default: the chart makes one up]
    #[arg(long, value_name = "VARIABLE", conflicts_with = "root_password_file")]
    root_password_env: Option<String>,
    /// Print a Secret with the root password in this file
    #[arg(long, value_name = "FILE")]
    root_password_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Secrets,
    Values,
}

pub fn release(context: &Context, flags: &Helm) -> Result<Exported, Failure> {
    let fullname = flags.fullname()?;
    let mut documents = Vec::new();
    if flags.only != Some(Part::Values) {
        documents.extend(secrets(context, flags, &fullname)?);
    }
    if flags.only != Some(Part::Secrets) {
        documents.push(values(flags, &fullname));
    }
    Ok(Exported::Yaml(documents))
}

impl Helm {
    fn fullname(&self) -> Result<String, Failure> {
        let name = self.fullname.clone().unwrap_or_else(|| match self.release.contains("etcd") {
            true => self.release.clone(),
            false => format!("{}-etcd", self.release),
        });
        if name.len() <= LONGEST_NAME && name.starts_with(|c: char| c.is_ascii_lowercase()) {
            return Ok(name);
        }
        Err(Failure::bad_input(
            format!("{name} cannot name a StatefulSet and its Service"),
            format!("pass --fullname, with a letter first and at most {LONGEST_NAME} characters"),
        ))
    }

    fn root_password(&self) -> Option<SecretRef> {
        let variable = self.root_password_env.clone().map(SecretRef::Env);
        variable.or(self.root_password_file.clone().map(SecretRef::File))
    }
}

fn secrets(context: &Context, flags: &Helm, fullname: &str) -> Result<Vec<Document>, Failure> {
    let password = flags.root_password().map(|secret| secret.read()).transpose()?;
    let own_dir = || Path::new("pki/helm").join(&flags.namespace).join(fullname);
    let dir = flags.ca_dir.clone().unwrap_or_else(own_dir);
    let release = Release {
        fullname,
        namespace: &flags.namespace,
        cluster_domain: &flags.cluster_domain,
        further_names: &flags.sans,
        // A common name is a user to etcd, and this one must not be root by accident.
        common_name: if flags.empty_cn { "" } else { &format!("{fullname} pods") },
        valid_for: flags.valid_for,
    };
    let certified = release.certify(&dir)?;

    let (note, shown) = (context.terminal.events(), dir.display());
    if certified.new_ca {
        note(Event::Note(&format!("made a CA in {shown}; keep it, to renew the certificate")));
    } else if certified.new_certificate {
        note(Event::Note(&format!("issued a new certificate from the CA in {shown}")));
    }
    if dir.join("admin.pem").exists() {
        context.terminal.warn(&format!(
            "{shown} is the tls.dir of a cluster, to which this Secret gives access too"
        ));
    }

    let namespace = Some(flags.namespace.as_str());
    let tls = kubernetes::tls_secret(&tls_name(fullname), namespace, &certified.credentials);
    let root = password.map(|password| Document {
        comment: Some("Holds the root password.".into()),
        body: kubernetes::opaque(&root_name(fullname), namespace, &[(PASSWORD_KEY, &password)]),
    });
    Ok([tls].into_iter().chain(root).collect())
}

fn values(flags: &Helm, fullname: &str) -> Document {
    let tls = json!({
        "secureTransport": true,
        "enableAuthentication": true,
        "useAutoTLS": false,
        "existingSecret": tls_name(fullname),
        "caFilename": CA,
        "certFilename": CERT,
        "certKeyFilename": KEY,
    });
    let mut rbac = json!({"create": true, "allowNoneAuthentication": false});
    if flags.root_password().is_some() {
        rbac["existingSecret"] = root_name(fullname).into();
        rbac["existingSecretPasswordKey"] = PASSWORD_KEY.into();
    }
    let Helm { release, namespace, .. } = flags;
    Document {
        comment: Some(format!(
            "Values for: helm install {release} CHART -n {namespace} -f FILE\n\
             The chart's own image can no longer be pulled. {IMAGE} is its archive, and gets\n\
             no security fixes, so for production point `image` at a build of your own."
        )),
        body: json!({
            // The certificate holds these names, so the chart must not choose others.
            "fullnameOverride": fullname,
            "clusterDomain": flags.cluster_domain,
            "replicaCount": flags.replicas,
            "image": {"repository": IMAGE},
            // From 10.7.0 the chart refuses any other image than its own without this.
            "global": {"security": {"allowInsecureImages": true}},
            "auth": {"client": tls, "peer": tls, "rbac": rbac},
        }),
    }
}

fn tls_name(fullname: &str) -> String {
    format!("{fullname}-tls")
}

fn root_name(fullname: &str) -> String {
    format!("{fullname}-root")
}
