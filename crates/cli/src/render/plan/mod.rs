//! A plan as people and scripts read it.

mod graph;
pub mod markdown;
mod outline;
mod text;

use provision_plan::saved::document::PlanDocument;

use crate::context::Context;
use crate::flags::Format;
use crate::terminal::Text;

const NEEDS_CA_KEY: &str = "the CA key, as certificates are signed";

pub fn show(context: &Context, plan: &PlanDocument) {
    context.summarize(&plan.summary());
    match context.format {
        Format::Markdown => context.show_markdown(plan),
        Format::Json => context.show(plan, Text::new),
        // Among several clusters, the summary says as much.
        Format::Text if plan.is_blank() && context.fleet_name().is_some() => {}
        Format::Text => context.print(&text::page(plan)),
    }
}
