//! `plan`.

use std::path::{Path, PathBuf};

use clap::Args;
use provision_engine::Failure;
use provision_engine::workflow::operator::Operator;
use provision_engine::workflow::planning::preview;
use provision_plan::saved::PlanDocument;
use provision_plan::state::Overrides;

use crate::context::Context;
use crate::flags::{Fleet, Planning};
use crate::terminal::text::Text;
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Plan {
    /// Exit with 3 if there is anything to do
    #[arg(long)]
    check: bool,
    /// Save the plan, for apply --plan; a folder for several clusters
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Plan to adopt the etcd that something else has installed
    #[arg(long, conflicts_with_all = ["offline", "give_up", "former"])]
    adopt: bool,
    /// Look at no host, and assume that they are empty or as --base says
    #[arg(long, conflicts_with_all = ["out", "give_up", "waive", "former"])]
    pub offline: bool,
    /// The inventory that the hosts are assumed to match, or a folder of them
    #[arg(long, value_name = "FILE", requires = "offline")]
    pub base: Option<PathBuf>,
    #[command(flatten)]
    pub planning: Planning,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Plan) -> Outcome {
    let document = match flags.offline {
        true => offline(context, flags.base.as_deref())?,
        false => online(context, flags).await?,
    };
    context.show_plan(&document);
    context.show(&document, Text::new);
    Ok(Answer::of(!flags.check || document.steps.is_empty()))
}

fn offline(context: &Context, base: Option<&Path>) -> Result<PlanDocument, Failure> {
    let (cluster, base) = context.load_offline(base)?;
    let plan = provision_engine::workflow::offline::plan(base.as_ref(), &cluster)?;
    let state = match base {
        Some(_) => "are healthy and have converged to the base inventory",
        None => "are empty",
    };
    let assumed = Some(format!("no host was looked at; this assumes that they {state}."));
    Ok(PlanDocument { assumed, ..PlanDocument::for_review(&cluster, &plan) })
}

async fn online(context: &Context, flags: &Plan) -> Result<PlanDocument, Failure> {
    let overrides = Overrides { adopt: flags.adopt, ..flags.planning.overrides() };
    let file = flags.out.as_deref().map(|out| context.plan_file(out));
    let document = preview(context, &context.load()?, &overrides, file.as_deref()).await?;
    if let Some(out) = &flags.out {
        let with = context.fleet_name().map_or("", |_| ", with the same -f,");
        context.terminal.note(&format!("saved; `apply --plan {}`{with} runs it", out.display()));
    }
    Ok(document)
}
