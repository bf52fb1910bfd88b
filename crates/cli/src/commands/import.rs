//! `import`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use provision_engine::workflow::import;
use provision_import;
use provision_import::{Draft, RemarkKind, Value};
use provision_inventory::Name;
use provision_spec::Version;
use serde_json::json;

use crate::context::Context;
use crate::flags::Format;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome, render};

const EXAMPLES: &str = "\
Examples:
  etcdctl-provision import config-sample.yaml --etcd-version 3.5.33 > cluster.yaml
  etcdctl-provision import inventory/prod/hosts.ini --etcd-version 3.5.33 > cluster.yaml
  etcdctl-provision import --host ops@192.0.2.11 --name prod > cluster.yaml

Exits with 3 if the inventory that it prints has lines to fill in or correct.";

#[derive(Debug, Subcommand)]
pub enum Import {
    /// Print an inventory made from KubeKey's, Kubespray's or kubeasz's, or from a running cluster
    #[command(after_help = EXAMPLES)]
    Import(Flags),
}

#[derive(Debug, Args)]
pub struct Flags {
    /// The other tool's file that lists the hosts
    #[arg(value_name = "FILE", required_unless_present = "host")]
    pub source: Option<PathBuf>,
    /// Ask a host of the running cluster instead: [user@]host[:port], as for ssh
    #[arg(long, value_name = "DEST", conflicts_with_all = ["source", "etcd_version", "config"])]
    host: Option<String>,
    /// The unit to look at, or the member outside any unit, on a host that runs several etcds
    #[arg(long, value_name = "NAME", conflicts_with = "source")]
    service: Option<Name>,
    /// The version that the members run, which most files do not say
    #[arg(long, value_name = "VERSION")]
    etcd_version: Option<Version>,
    /// The cluster's name, in place of the one found
    #[arg(long)]
    name: Option<Name>,
    /// KubeKey v4's Config or kubeasz's config.yml, in place of the one beside FILE
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub async fn run(context: &Context, Import::Import(flags): &Import) -> Outcome {
    let mut draft = match &flags.source {
        Some(file) => provision_import::read(file, flags.config.as_deref())
            .map_err(render::failure::of_inventory)?,
        None => {
            import::import(import::Import {
                destination: flags.host.as_deref().unwrap_or_default(),
                service: flags.service.as_ref(),
                name: flags.name.clone(),
                prompter: context.terminal.prompter(),
            })
            .await?
        }
    };
    draft.name = Value::from(flags.name.clone()).or(draft.name);
    draft.version = Value::from(flags.etcd_version).or(draft.version);
    Ok(show(context, &draft))
}

fn show(context: &Context, draft: &Draft) -> Answer {
    let written = draft.write();
    let is_valid = written.faults.is_empty();
    if context.format == Format::Json {
        context.terminal.print_json(&json!({
            "inventory": written.text,
            "valid": is_valid,
            "remarks": written.remarks,
            "faults": written.faults,
        }));
    } else {
        context.terminal.print_raw(&written.text);
    }

    let mut text = Text::new();
    // The inventory starts with the same remarks.
    let on_screen = context.terminal.shows_results();
    for remark in written.remarks.iter().filter(|_| !on_screen) {
        let tone = if remark.kind == RemarkKind::Predicted { Tone::Strong } else { Tone::Warning };
        text.paragraph(0, tone, &format!("{}: ", remark.kind.label()), &remark.message);
    }
    for fault in &written.faults {
        let message = format!("line {} of the output: {}", fault.line, fault.message);
        text.paragraph(0, Tone::Bad, "not valid yet: ", &message);
    }
    context.terminal.tell(&text);
    Answer::of(is_valid)
}
