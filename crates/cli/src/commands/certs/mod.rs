//! `certs`.

mod list;

use std::time::Duration;

use clap::{Args, Subcommand};
use provision_engine::Failure;
use provision_inventory::{Address, Name};
use provision_plan::resources::trust::CertificateWish;
use provision_plan::state::digest::inventory_digest;
use provision_plan::step::action::{Action, ClientCertificate};
use provision_plan::step::refusal::Refusal;
use serde_json::json;

use super::apply::converge;
use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::{Changing, duration};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome, change};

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
        Certs::List => list::run(context, &cluster).await,
        Certs::Renew(flags) => renew(context, flags).await,
        Certs::RotateCa { finish, changing } => rotate(context, *finish, changing).await,
        Certs::Issue(flags) => issue(context, &cluster, flags).await,
    }
}

fn init(context: &Context, cluster: &provision_inventory::Cluster) -> Outcome {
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

/// Renewal is an apply with a wish, and must not be the way in for edits that wait in the inventory.
async fn renew(context: &Context, flags: &Changing) -> Outcome {
    change::run(context, flags, Gravity::Routine, async |session, terms| {
        let inputs = session.inputs(terms);
        let not_now = |obstacle| Refusal::NotNow {
            what: "a renewal alone".into(),
            obstacle,
            hint: "run `apply` first, which renews what is due as well",
        };
        if inputs.seen.record().ok_or(Refusal::NoCluster)?.inventory
            != inventory_digest(inputs.cluster)?
        {
            return Err(not_now("the inventory has edits that are not applied".into()).into());
        }
        let plan = provision_plan::planners::apply::plan(inputs, CertificateWish::Renew)?;
        let beyond = |action: &Action| {
            let effects = action.effects();
            effects.takes_vote || effects.arrives || effects.changes_users
        };
        match plan.steps.iter().find(|step| beyond(&step.action)) {
            None => Ok(plan),
            Some(step) => Err(not_now(format!("the inventory also calls for {}", step.id)).into()),
        }
    })
    .await
}

async fn rotate(context: &Context, finish: bool, flags: &Changing) -> Outcome {
    let wish = if finish { CertificateWish::FinishRotation } else { CertificateWish::RotateCa };
    let mut session = change::open(context, flags).await?;
    let result = converge(context, &mut session, flags, wish).await;
    if result.is_ok() && !finish && !flags.dry_run {
        let bundle = context.shorten(&session.cluster().tls.dir.join("ca.pem"));
        let steps = [
            format!("Now give every client {bundle}, which holds both CAs. Until it has that, a client cannot verify the members."),
            "Then give each a new certificate, from `certs issue NAME`. The old ones work meanwhile.".into(),
            "When `certs list` shows none on the old CA, run `certs rotate-ca --finish`.".into(),
        ];
        let mut text = Text::new();
        for (number, step) in steps.iter().enumerate() {
            text.paragraph(0, Tone::Strong, &format!("{}. ", number + 1), step);
        }
        context.terminal.tell(&text);
    }
    change::finish(context, result, session).await
}

async fn issue(
    context: &Context,
    cluster: &provision_inventory::Cluster,
    flags: &Issue,
) -> Outcome {
    let name = flags.name.to_string();
    let lower = name.to_lowercase();
    if ["ca", "admin"].contains(&lower.as_str())
        || lower.ends_with("-key")
        || lower.starts_with("retired-")
    {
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
    change::run(context, &flags.changing, Gravity::Routine, async |session, terms| {
        Ok(provision_plan::planners::issue::plan(session.inputs(terms), wanted)?)
    })
    .await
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
