//! `import`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use provision_inventory::Name;
use provision_inventory::import::{self, Draft, RemarkKind, Value};
use provision_spec::Version;
use serde_json::json;

use crate::arguments::Format;
use crate::context::Context;
use crate::render;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

const EXAMPLES: &str = "\
Examples:
  etcdctl-provision import config-sample.yaml --etcd-version 3.5.13 > cluster.yaml
  etcdctl-provision import inventory/prod/hosts.ini --etcd-version 3.5.16 > cluster.yaml

Exits with 3 if the inventory that it prints has lines to fill in or correct.";

#[derive(Debug, Subcommand)]
pub enum Import {
    /// Print an inventory made from KubeKey's, Kubespray's or kubeasz's
    #[command(after_help = EXAMPLES)]
    Import(Flags),
}

#[derive(Debug, Args)]
pub struct Flags {
    /// The other tool's file that lists the hosts
    #[arg(value_name = "FILE")]
    source: PathBuf,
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
    let mut draft = import::read(&flags.source, flags.config.as_deref())
        .map_err(render::failure::of_inventory)?;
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
    for remark in &written.remarks {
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
