//! The exports that point a program at the members and at certificate files.

use clap::Args;
use provision_engine::Failure;
use provision_inventory::{Cluster, Url};
use provision_spec::OLDEST_SAFE_PATRONI;
use provision_spec::Version;
use serde_json::{Value, json};

use super::Exported;
use super::client::{Client, Files, Login};
use crate::context::Context;

/// kubeadm's `MinExternalEtcdVersion`, and the releases that have it.
const OLDEST_FOR_KUBEADM: [(Version, &str); 2] = [
    (Version::new(3, 5, 11), "kubeadm from 1.31 on"),
    (Version::new(3, 5, 24), "a recent kubeadm, such as 1.34.3,"),
];

#[derive(Debug, Args)]
pub struct Kubeadm {
    #[command(flatten)]
    client: Client,
    /// The version of kubeadm's configuration; kubeadm before 1.31 needs v1beta3
    #[arg(long, value_name = "VERSION", default_value = "v1beta4", value_parser = ["v1beta3", "v1beta4"])]
    api_version: String,
}

#[derive(Debug, Args)]
pub struct Patroni {
    #[command(flatten)]
    client: Client,
    /// The user to log in as, where auth is on [default: the name given to --client]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Print the user's password too, in place of setting PATRONI_ETCD3_PASSWORD
    #[arg(long)]
    with_password: bool,
}

pub fn env(context: &Context, client: &Client) -> Result<Exported, Failure> {
    let cluster = context.load()?;
    let files = client.files(context, &cluster, Login::Operator)?;
    let variables = [
        ("ETCDCTL_ENDPOINTS", Some(endpoints(&cluster).join(","))),
        ("ETCDCTL_CACERT", files.as_ref().map(|files| files.ca.clone())),
        ("ETCDCTL_CERT", files.as_ref().map(|files| files.cert.clone())),
        ("ETCDCTL_KEY", files.map(|files| files.key)),
    ];
    Ok(Exported::Variables(variables.into()))
}

pub fn kubeadm(context: &Context, flags: &Kubeadm) -> Result<Exported, Failure> {
    let (comment, external) = external_etcd(context, &flags.client)?;
    let body = json!({
        "apiVersion": format!("kubeadm.k8s.io/{}", flags.api_version),
        "kind": "ClusterConfiguration",
        "etcd": {"external": external},
    });
    Ok(Exported::one(comment, body))
}

pub fn kubekey(context: &Context, client: &Client) -> Result<Exported, Failure> {
    let (comment, external) = external_etcd(context, client)?;
    let body = json!({"spec": {"etcd": {"type": "external", "external": external}}});
    Ok(Exported::one(comment, body))
}

pub fn patroni(context: &Context, flags: &Patroni) -> Result<Exported, Failure> {
    let cluster = context.load()?;
    let files = flags.client.files(context, &cluster, Login::Otherwise)?;
    let mut etcd3 = json!({
        "hosts": targets(&cluster, cluster.etcd.client_port),
        "protocol": if cluster.tls.enabled { "https" } else { "http" },
    });
    name_files(&mut etcd3, ["cacert", "cert", "key"], files.as_ref());
    let mut comment = files.as_ref().map(|files| files.comment.clone());

    let Some(auth) = &cluster.auth else {
        if flags.user.is_some() || flags.with_password {
            let hint = "leave out --user and --with-password";
            return Err(Failure::bad_input("this cluster has no `auth`", hint));
        }
        return Ok(Exported::one(comment, json!({"etcd3": etcd3})));
    };
    if files.is_some_and(|files| !files.common_name.is_empty()) {
        return Err(Failure::bad_input(
            "Patroni uses etcd's JSON gateway, which under `auth` refuses a certificate that has \
             a common name",
            "run `certs issue patroni --empty-cn`, and pass --client patroni",
        ));
    }
    let user = flags.user.as_deref().or(flags.client.name.as_deref()).unwrap_or_default();
    let password =
        auth.accounts().remove(user).and_then(|user| user.password).ok_or_else(|| {
            let message = format!("Patroni logs in with a password, and `auth` gives {user} none");
            Failure::bad_input(message, "declare it under auth.users, or name another with --user")
        })?;
    etcd3["username"] = user.into();
    comment.get_or_insert_default().push_str(&format!(
"\nUse Patroni {OLDEST_SAFE_PATRONI} or later. From etcd 3.4.42, 3.5.28 and 3.6.9 on, an older one\n\
cannot start, or demotes its primary when a member restarts."));
    if flags.with_password {
        etcd3["password"] = password.read()?.into();
    } else {
        comment.get_or_insert_default().push_str(
            "\nPut the password in PATRONI_ETCD3_PASSWORD, and set PATRONI_ETCD3_PROTOCOL=https:\n\
             Patroni ignores the first unless it finds a variable like the second.",
        );
    }
    Ok(Exported::one(comment, json!({"etcd3": etcd3})))
}

pub fn prometheus(context: &Context, client: &Client) -> Result<Exported, Failure> {
    let cluster = context.load()?;
    let files = match cluster.etcd.metrics_port {
        Some(_) => client.unused("etcd.metrics_port serves plain HTTP").map(|()| None)?,
        None => client.files(context, &cluster, Login::Otherwise)?,
    };
    let port = cluster.etcd.metrics_port.unwrap_or(cluster.etcd.client_port);
    let mut job = json!({
        // etcd's stock alerts look for "etcd" in this name, and take each job for one cluster.
        "job_name": format!("etcd-{}", cluster.name),
        "scheme": if files.is_some() { "https" } else { "http" },
        "static_configs": [{"targets": targets(&cluster, port)}],
    });
    if files.is_some() {
        name_files(&mut job["tls_config"], ["ca_file", "cert_file", "key_file"], files.as_ref());
    }
    Ok(Exported::one(files.map(|files| files.comment), json!({"scrape_configs": [job]})))
}

/// KubeKey took this block over from kubeadm.
fn external_etcd(context: &Context, client: &Client) -> Result<(Option<String>, Value), Failure> {
    let cluster = context.load()?;
    let files = client.files(context, &cluster, Login::CommonName)?;
    let version = cluster.etcd.version;
    if let Some((least, kubeadm)) =
        OLDEST_FOR_KUBEADM.into_iter().find(|(least, _)| version < *least)
    {
        context.terminal.warn(&format!(
            "{kubeadm} refuses an external etcd older than {least}, and etcd.version is {version}"
        ));
    }
    let mut external = json!({"endpoints": endpoints(&cluster)});
    name_files(&mut external, ["caFile", "certFile", "keyFile"], files.as_ref());
    Ok((files.map(|files| files.comment), external))
}

fn name_files(block: &mut Value, [ca, cert, key]: [&str; 3], files: Option<&Files>) {
    if let Some(files) = files {
        block[ca] = files.ca.as_str().into();
        block[cert] = files.cert.as_str().into();
        block[key] = files.key.as_str().into();
    }
}

fn endpoints(cluster: &Cluster) -> Vec<String> {
    cluster.members.iter().map(|member| cluster.client_url(member).to_string()).collect()
}

/// Each member as `host:port`, with brackets around an IPv6 address.
fn targets(cluster: &Cluster, port: u16) -> Vec<String> {
    let urls =
        cluster.members.iter().map(|member| Url { tls: false, host: member.address.clone(), port });
    urls.map(|url| url.to_string().replacen("http://", "", 1)).collect()
}
