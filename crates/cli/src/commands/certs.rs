//! `certs`.

use clap::Subcommand;
use provision_engine::Failure;
use serde_json::json;

use crate::context::Context;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Subcommand)]
pub enum Certs {
    /// Make the cluster's CA, without the network
    Init,
}

pub async fn run(context: &Context, command: &Certs) -> Outcome {
    match command {
        Certs::Init => init(context),
    }
}

fn init(context: &Context) -> Outcome {
    let cluster = context.load()?;
    if !cluster.tls.enabled {
        return Err(Failure::bad_input(
            "this cluster has no certificates",
            "set `tls.enabled: true`",
        ));
    }
    let created = provision_engine::create_ca(&cluster)?;
    let dir = cluster.tls.dir.display().to_string();
    context.show(&json!({"created": created, "dir": dir}), || {
        let (label, rest) = match (created, &cluster.tls.ca) {
            (true, _) => ("Made a CA ", format!("in {dir}. Keep ca-key.pem safe, and out of git.")),
            (false, None) => ("No changes: ", format!("there is a CA in {dir}.")),
            (false, Some(_)) => ("No changes: ", "tls.ca names your own CA.".into()),
        };
        Text::new().paragraph(0, Tone::Good, label, &rest).clone()
    });
    Ok(Answer::Yes)
}
