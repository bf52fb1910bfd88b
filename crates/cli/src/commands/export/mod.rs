//! `export`: what other programs need to use the cluster. It contacts no host.

mod alerts;
mod client;
mod configs;
mod helm;
mod kubernetes;
mod yaml;

use std::collections::BTreeMap;

use clap::Subcommand;
use itertools::Itertools;
use provision_engine::{Failure, shell_word};
use serde_json::{Value, json};

use crate::context::Context;
use crate::flags::Format;
use crate::outcome::deliver;
use crate::{Answer, Outcome};
use client::Client;

#[derive(Debug, Subcommand)]
#[command(after_help = "\
Examples:
  eval \"$(etcdctl-provision export env)\"
  etcdctl-provision export kubeadm --client apiserver --cert-dir /etc/etcd-pki
  etcdctl-provision export secret --client app -n shop | kubectl apply -f -")]
pub enum Export {
    /// Print ETCDCTL_* variables for a POSIX shell
    Env(Client),
    /// Print kubeadm's ClusterConfiguration with an external etcd
    Kubeadm(configs::Kubeadm),
    /// Print the etcd block of a KubeKey v2 or v3 configuration
    Kubekey(Client),
    /// Print a Kubernetes Secret with ca.crt, cert.pem and key.pem
    Secret(kubernetes::Secret),
    /// Print the Secret and the values for Bitnami's etcd chart; reads no inventory
    Helm(helm::Helm),
    /// Print the etcd3 block of a Patroni configuration
    Patroni(configs::Patroni),
    /// Print a scrape job for Prometheus
    Prometheus(Client),
    /// Print Prometheus's alerting rules, for etcd and its backups
    Alerts,
}

enum Exported {
    /// A variable without a value is to be unset.
    Variables(BTreeMap<&'static str, Option<String>>),
    Yaml(Vec<Document>),
}

struct Document {
    comment: Option<String>,
    body: Value,
}

pub fn run(context: &Context, export: &Export) -> Outcome {
    let exported = match export {
        Export::Env(client) => configs::env(context, client)?,
        Export::Kubeadm(flags) => configs::kubeadm(context, flags)?,
        Export::Kubekey(client) => configs::kubekey(context, client)?,
        Export::Secret(flags) => kubernetes::secret(context, flags)?,
        Export::Helm(flags) => helm::release(context, flags)?,
        Export::Patroni(flags) => configs::patroni(context, flags)?,
        Export::Prometheus(client) => configs::prometheus(context, client)?,
        Export::Alerts => alerts::rules(context)?,
    };
    if context.format != Format::Json {
        return deliver(exported.text()?.as_bytes());
    }
    context.terminal.print_json(&match exported {
        Exported::Variables(variables) => json!({"variables": variables}),
        Exported::Yaml(all) => {
            json!({"documents": Value::from_iter(all.into_iter().map(|document| document.body))})
        }
    });
    Ok(Answer::Yes)
}

impl Exported {
    fn one(comment: Option<String>, body: Value) -> Self {
        Self::Yaml(vec![Document { comment, body }])
    }

    fn text(&self) -> Result<String, Failure> {
        match self {
            Self::Variables(variables) => {
                let line = |(name, value): (_, &Option<String>)| match value {
                    Some(value) => format!("export {name}={}\n", shell_word(value)),
                    None => format!("unset {name}\n"),
                };
                Ok(variables.iter().map(line).collect())
            }
            Self::Yaml(documents) => {
                let text = |document: &Document| {
                    yaml::document(document.comment.as_deref(), &document.body)
                };
                documents.iter().map(text).process_results(|mut texts| texts.join("---\n"))
            }
        }
    }
}
