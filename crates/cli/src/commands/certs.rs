//! `certs`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use provision_engine::Failure;
use provision_engine::controller::local;
use provision_engine::workflow::change::Request;
use provision_engine::workflow::given;
use provision_inventory::{Address, Cluster, Name};
use provision_plan::planners::Operation;
use provision_plan::planners::certs::{ClientOptions, Revocation, Revoked, is_reserved};
use provision_plan::state::{count, is_peer_name};
use serde_json::json;

use crate::context::Context;
use crate::flags::{Changing, Fleet, duration};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Subcommand)]
pub enum Certs {
    /// Make the cluster's CA, without the network
    Init,
    /// Show every certificate, with its names and expiry
    List(Fleet),
    /// Give the members and the admin new certificates now, with no restart
    Renew {
        /// Renew every client's certificate instead, each with the options that it has
        #[arg(long)]
        clients: bool,
        #[command(flatten)]
        changing: Changing,
        #[command(flatten)]
        fleet: Fleet,
    },
    /// Move to a new CA while the old one stays trusted, and later drop the old one
    RotateCa {
        /// Drop the old CA, once the clients have moved
        #[arg(long)]
        finish: bool,
        #[command(flatten)]
        changing: Changing,
    },
    /// Write a client's NAME.pem and NAME-key.pem to tls.dir, keeping its last certificate's options
    Issue(Issue),
    /// Have every member refuse a certificate from now on, and end its connections
    Revoke {
        /// A client, a member, `admin`, or a certificate's file
        #[arg(value_name = "NAME|FILE")]
        which: PathBuf,
        /// Refuse only new connections, and leave those that are open
        #[arg(long)]
        no_restart: bool,
        #[command(flatten)]
        changing: Changing,
    },
    /// Write the CSRs that are due to tls.dir/requests, for a CA that answers by ticket
    Request {
        /// Also write CSRs for the certificates that are not due
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        changing: Changing,
    },
    /// Check the certificates that a CA has signed for `certs request`, and put each beside its key
    Import {
        /// Certificates in PEM, or a folder of them
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        changing: Changing,
    },
}

#[derive(Debug, Args)]
pub struct Issue {
    /// The certificate's common name, which with authentication on is the etcd user
    name: Name,
    /// A further DNS name or IP address; `*.example.com` is a wildcard
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = subject_name)]
    san: Vec<Address>,
    /// Make it a server's certificate as well
    #[arg(long)]
    server: bool,
    /// Leave the common name out, as clients of the JSON gateway need
    #[arg(long)]
    empty_cn: bool,
    /// How long it lasts [default: tls.valid_for]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    valid_for: Option<Duration>,
    /// Forget the options of the last certificate of this name
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, command: &Certs) -> Outcome {
    let cluster = context.load()?;
    if !cluster.tls.enabled && context.fleet_name().is_some() {
        context.summarize("it has no TLS, and so no certificates");
        return Ok(Answer::Yes);
    }
    if !cluster.tls.enabled {
        return Err(Failure::bad_input(
            "this cluster has no certificates",
            "set `tls.enabled: true`",
        ));
    }
    match command {
        Certs::Init => init(context, &cluster),
        Certs::List(_) => {
            let rows = provision_engine::workflow::certificates::list(context, &cluster).await?;
            context.summarize(&crate::render::certificates::summary(&rows));
            context
                .show(&json!({"certificates": rows}), || crate::render::certificates::text(&rows));
            Ok(Answer::Yes)
        }
        Certs::Renew { clients: false, changing, .. } => {
            context.change(Operation::Renew, changing).await
        }
        Certs::Renew { clients: true, changing, .. } => {
            change(context, &cluster, Operation::RenewClients, changing).await
        }
        Certs::Revoke { which, no_restart, changing } => {
            context.fulfil(revocation(which, !no_restart)?, context.options(changing)).await
        }
        Certs::Request { all, changing } => {
            change(context, &cluster, Operation::Request { all: *all }, changing).await
        }
        Certs::Import { files, changing } => {
            context.fulfil(given::answers(files)?, context.options(changing)).await
        }
        Certs::RotateCa { finish, changing } => rotate(context, &cluster, *finish, changing).await,
        Certs::Issue(flags) => issue(context, &cluster, flags).await,
    }
}

fn init(context: &Context, cluster: &Cluster) -> Outcome {
    let created = provision_engine::create_ca(cluster)?;
    let document = json!({"created": created, "dir": cluster.tls.dir.display().to_string()});
    let dir = context.shorten(&cluster.tls.dir);
    context.show(&document, || {
        let (label, rest) = match (created, &cluster.tls.ca) {
            (true, _) => ("Made a CA ", format!("in {dir}. Keep ca-key.pem safe, and out of git.")),
            (false, None) => ("No changes: ", format!("there is a CA in {dir}.")),
            (false, Some(_)) => ("No changes: ", "tls.ca names your own CA.".into()),
        };
        Text::new().paragraph(0, Tone::Good, label, &rest).clone()
    });
    Ok(Answer::Yes)
}

async fn issue(context: &Context, cluster: &Cluster, flags: &Issue) -> Outcome {
    let name = flags.name.to_string();
    if is_reserved(&name) {
        return Err(Failure::bad_input(
            format!("the files of {name} would clash with our own in tls.dir"),
            "choose another name",
        ));
    }
    let sans: BTreeSet<_> = flags.san.iter().map(ToString::to_string).collect();
    if let Some(name) = sans.iter().chain([&name]).find(|name| is_peer_name(name)) {
        let message =
            format!("a certificate with the name {name} would be let in on the peer port");
        return Err(Failure::bad_input(message, "choose another name"));
    }
    let Issue { server, empty_cn, valid_for, fresh, .. } = *flags;
    let options = ClientOptions { name, sans, server, empty_cn, valid_for, fresh };
    change(context, cluster, Operation::Issue(options), &flags.changing).await
}

/// For an operation that may end with requests, which the operator has to take to the CA.
async fn change(
    context: &Context,
    cluster: &Cluster,
    operation: Operation,
    flags: &Changing,
) -> Outcome {
    let answer = context.change(operation, flags).await?;
    let folder = cluster.tls.dir.join("requests");
    let is_request = |path: &PathBuf| path.extension().is_some_and(|end| end == "csr");
    let waiting = local::entries(&folder)?.into_iter().filter(is_request).count();
    if cluster.tls.is_by_ticket() && !flags.dry_run && waiting > 0 {
        let (requests, folder) = (count(waiting, "request"), context.shorten(&folder));
        context.terminal.note(&format!(
            "have the CA sign the {requests} in {folder}, and give its answers to `certs import`"
        ));
    }
    Ok(answer)
}

/// A word that could be either is a name, unless it ends as a certificate's file does.
fn revocation(which: &Path, disconnect: bool) -> Result<Request, Failure> {
    let is_a_file = which
        .extension()
        .is_some_and(|end| ["pem", "crt", "cer"].iter().any(|known| end == *known));
    match which.to_str().filter(|word| word.parse::<Name>().is_ok() && !is_a_file) {
        Some(name) => Ok(Request::Operation(Operation::Revoke(Revocation {
            which: Revoked::Name(name.into()),
            disconnect,
        }))),
        None => given::revocation(which, disconnect),
    }
}

async fn rotate(context: &Context, cluster: &Cluster, finish: bool, flags: &Changing) -> Outcome {
    let answer = context.change(Operation::RotateCa { finish }, flags).await?;
    if !finish && !flags.dry_run {
        let bundle = context.shorten(&cluster.tls.dir.join("ca.pem"));
        let steps = [
            format!(
                "Now give every client {bundle}, which holds both CAs. Its old files work until the last step."
            ),
            "Then give each a new certificate; `certs renew --clients` issues them all.".into(),
            "When all have both, run `certs rotate-ca --finish`.".into(),
        ];
        let mut text = Text::new();
        for (number, step) in (1..).zip(&steps) {
            text.paragraph(0, Tone::Strong, &format!("{number}. "), step);
        }
        context.terminal.tell(&text);
    }
    Ok(answer)
}

fn subject_name(text: &str) -> Result<Address, String> {
    match (text.strip_prefix("*."), text.trim_start_matches("*.").parse::<Address>()) {
        (None, Ok(address)) => Ok(address),
        (Some(rest), Ok(Address::Dns(domain))) if !rest.starts_with('*') => {
            Ok(Address::Dns(format!("*.{domain}")))
        }
        _ => Err("write a DNS name, `*.` and a DNS name, or an IP address".into()),
    }
}
