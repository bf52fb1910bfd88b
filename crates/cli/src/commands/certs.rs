//! `certs`.

use std::time::Duration;

use clap::{Args, Subcommand};
use provision_engine::Failure;
use provision_inventory::{Address, Cluster, Name};
use provision_plan::planners::Operation;
use provision_plan::step::ClientCertificate;
use serde_json::json;

use crate::context::Context;
use crate::flags::{Changing, duration};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Subcommand)]
pub enum Certs {
    /// Make the cluster's CA, without the network
    Init,
    /// Show every certificate, with its names and expiry
    List,
    /// Give the members and the admin new certificates now, with no restart
    Renew(Changing),
    /// Move to a new CA while the old one stays trusted, and later drop the old one
    RotateCa {
        /// Drop the old CA, once the clients have moved
        #[arg(long)]
        finish: bool,
        #[command(flatten)]
        changing: Changing,
    },
    /// Write NAME.pem and NAME-key.pem for a client, to tls.dir
    Issue(Issue),
}

#[derive(Debug, Args)]
pub struct Issue {
    /// Its common name, which with authentication on is the etcd user
    name: Name,
    /// A further DNS name or IP address; `*.example.com` is a wildcard
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = subject_name)]
    san: Vec<Address>,
    /// Let it serve as well
    #[arg(long)]
    server: bool,
    /// Leave the common name out, as clients of the JSON gateway need
    #[arg(long)]
    empty_cn: bool,
    /// How long it lasts [default: tls.valid_for]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    valid_for: Option<Duration>,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, command: &Certs) -> Outcome {
    let cluster = context.load()?;
    if !cluster.tls.enabled {
        return Err(Failure::bad_input(
            "this cluster has no certificates",
            "set `tls.enabled: true`",
        ));
    }
    match command {
        Certs::Init => init(context, &cluster),
        Certs::List => {
            let rows = provision_engine::workflow::certificates::list(context, &cluster).await?;
            context
                .show(&json!({"certificates": rows}), || crate::render::certificates::text(&rows));
            Ok(Answer::Yes)
        }
        Certs::Renew(flags) => context.change(Operation::Renew, flags).await,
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
    if provision_plan::planners::issue::is_reserved(&name) {
        return Err(Failure::bad_input(
            format!("the files of {name} would clash with our own in tls.dir"),
            "choose another name",
        ));
    }
    let wanted = ClientCertificate {
        common_name: if flags.empty_cn { String::new() } else { name.clone() },
        sans: flags.san.clone(),
        server: flags.server,
        valid_for: flags.valid_for.unwrap_or(cluster.tls.valid_for),
        name,
    };
    context.change(Operation::Issue(wanted), &flags.changing).await
}

async fn rotate(context: &Context, cluster: &Cluster, finish: bool, flags: &Changing) -> Outcome {
    let answer = context.change(Operation::RotateCa { finish }, flags).await?;
    if !finish && !flags.dry_run {
        let bundle = context.shorten(&cluster.tls.dir.join("ca.pem"));
        let steps = [
            format!("Now give every client {bundle}, which holds both CAs. Until it has that, a client cannot verify the members."),
            "Then give each a new certificate, from `certs issue NAME`. The old ones work meanwhile.".into(),
            "When `certs list` shows none on the old CA, run `certs rotate-ca --finish`.".into(),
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
