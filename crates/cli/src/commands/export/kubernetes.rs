//! Kubernetes Secrets, and the names that Kubernetes accepts.

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use provision_engine::Failure;
use provision_engine::controller::client::Credentials;
use provision_plan::state::ADMIN;
use provision_plan::state::timestamp;
use serde_json::{Value, json};

use super::client::Login;
use super::{Document, Exported, client};
use crate::context::Context;

pub const CA: &str = "ca.crt";
pub const CERT: &str = "cert.pem";
pub const KEY: &str = "key.pem";

#[derive(Debug, Args)]
pub struct Secret {
    /// A certificate from `certs issue`
    #[arg(long, value_name = "NAME", default_value = ADMIN)]
    client: String,
    /// The Secret's name
    #[arg(long, default_value = "etcd-client", value_parser = subdomain)]
    name: String,
    /// Its namespace [default: the one kubectl is given]
    #[arg(short, long, value_name = "NAME", value_parser = label)]
    namespace: Option<String>,
}

pub fn secret(context: &Context, flags: &Secret) -> Result<Exported, Failure> {
    let cluster = context.load()?;
    if !cluster.tls.enabled {
        let hint = "set `tls.enabled: true`";
        return Err(Failure::bad_input("this cluster has no certificates", hint));
    }
    let credentials = client::credentials(context, &cluster, &flags.client, Login::CommonName)?;
    Ok(Exported::Yaml(vec![tls_secret(&flags.name, flags.namespace.as_deref(), &credentials)]))
}

pub fn tls_secret(name: &str, namespace: Option<&str>, credentials: &Credentials) -> Document {
    let Credentials { trust, pair, leaf } = credentials;
    let files = [(CA, trust.as_str()), (CERT, &pair.cert), (KEY, pair.key.expose())];
    let expiry = timestamp::date(leaf.not_after);
    Document {
        comment: Some(format!("Holds a private key. The certificate expires on {expiry}.")),
        body: opaque(name, namespace, &files),
    }
}

pub fn opaque(name: &str, namespace: Option<&str>, files: &[(&str, &str)]) -> Value {
    let names =
        [("name", name)].into_iter().chain(namespace.map(|namespace| ("namespace", namespace)));
    let data = files.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text)));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": Value::from_iter(names),
        "type": "Opaque",
        "data": Value::from_iter(data),
    })
}

pub fn label(text: &str) -> Result<String, &'static str> {
    let plain = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    let valid = plain && (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    valid.then(|| text.to_owned()).ok_or(
        "Kubernetes takes up to 63 lower-case letters, digits and '-', with no '-' at either end",
    )
}

pub fn subdomain(text: &str) -> Result<String, &'static str> {
    text.split('.').try_for_each(|part| label(part).map(drop))?;
    (text.len() <= 253).then(|| text.to_owned()).ok_or("Kubernetes takes up to 253 characters")
}
