//! `init`, `validate` and `schema`.

use clap::Args;
use provision_engine::Failure;
use provision_engine::controller::local;
use provision_inventory::{Access, Name};
use provision_plan::state::count;
use serde_json::json;

use crate::context::Context;
use crate::flags::Fleet;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome, render};

#[derive(Debug, Args)]
pub struct Init {
    /// The cluster's name
    #[arg(long, default_value = "main")]
    name: Name,
}

#[derive(Debug, Args)]
pub struct Validate {
    /// Print the inventory merged with the files that it extends, and where each value is from
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub fn init(context: &Context, init: &Init) -> Outcome {
    let file = &context.file;
    if file.symlink_metadata().is_ok() {
        return Err(Failure::bad_input(
            format!("{} exists", file.display()),
            "edit it, or name another file with -f",
        ));
    }
    let schema = file.with_file_name("cluster.schema.json");
    local::write(&schema, schema_text().as_bytes(), 0o644)?;
    local::write(file, provision_inventory::starter(init.name.as_str()).as_bytes(), 0o644)?;
    let (file, schema) = (file.display().to_string(), schema.display().to_string());
    context.show(&json!({"inventory": file, "schema": schema}), || {
        let next =
            format!("{file}, and {schema} for your editor. Put in your hosts, then run `plan`.");
        Text::new().paragraph(0, Tone::Good, "Wrote ", &next).clone()
    });
    Ok(Answer::Yes)
}

pub fn validate(context: &Context, flags: &Validate) -> Outcome {
    // A fleet has read its inventories already, and keeps no origins.
    let (cluster, tree) = match flags.show {
        true => provision_inventory::load_with_origins(&context.file, Access::Anywhere)
            .map(|(cluster, tree)| (cluster, Some(tree)))
            .map_err(render::failure::of_inventory)?,
        false => (context.load()?, None),
    };
    let warnings: Vec<_> = cluster.warnings.iter().cloned().chain(cluster.advisories()).collect();
    warnings.iter().for_each(|warning| context.terminal.warn(warning));
    let members: Vec<_> = cluster
        .members
        .iter()
        .map(|member| json!({"name": member.name, "address": member.address}))
        .collect();
    let mut document = json!({
        "cluster": cluster.name,
        "version": cluster.etcd.version,
        "tls": cluster.tls.enabled,
        "members": members,
        "warnings": warnings,
    });
    let lines = tree.as_ref().map(render::inventory::lines);
    lines.iter().for_each(|lines| document["values"] = json!(lines));
    context.show(&document, || render::inventory::text(lines.as_deref().unwrap_or_default()));
    let transport = if cluster.tls.enabled { "TLS" } else { "plain HTTP" };
    let (name, members) = (&cluster.name, count(members.len(), "member"));
    let summary = format!("{members} on etcd {}, with {transport}.", cluster.etcd.version);
    if !flags.show {
        context.print_unless_in_fleet("Valid: ", &format!("{name} has {summary}"));
    }
    context.summarize(&summary);
    Ok(Answer::Yes)
}

pub fn schema(context: &Context) -> Outcome {
    context.terminal.print_raw(&schema_text());
    Ok(Answer::Yes)
}

fn schema_text() -> String {
    format!("{:#}\n", provision_inventory::schema())
}
