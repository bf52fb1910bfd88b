//! A plan for a comment on a pull request.

use itertools::Itertools;
use provision_plan::saved::PlanDocument;
use provision_plan::saved::diffs::DiffDocument;
use provision_plan::state::count;

use super::outline::{Row, Stage};
use super::{NEEDS_CA_KEY, graph, outline};
use crate::render::markdown::{code, fenced, first_that_fit, prose};

/// How much of a plan a page shows.
#[derive(Debug, Clone, Copy)]
struct Extent {
    graph: bool,
    diff_lines: usize,
    details: bool,
    /// What that leaves out.
    lacks: Option<&'static str>,
}

const EXTENTS: [Extent; 5] = [
    Extent { graph: true, diff_lines: usize::MAX, details: true, lacks: None },
    Extent { graph: false, diff_lines: usize::MAX, details: true, lacks: Some("the graph") },
    Extent {
        graph: false,
        diff_lines: 40,
        details: true,
        lacks: Some("the graph and the ends of long diffs"),
    },
    Extent { graph: false, diff_lines: 0, details: true, lacks: Some("the graph and the diffs") },
    Extent {
        graph: false,
        diff_lines: 0,
        details: false,
        lacks: Some("the graph, the diffs and the steps' details"),
    },
];

/// Of at most `limit` bytes.
pub fn page(plan: &PlanDocument, limit: usize) -> String {
    let stages = outline::stages(&plan.steps);
    let mut pages = EXTENTS.iter().map(|extent| blocks(plan, &stages, *extent).concat());
    pages.find(|page| page.len() <= limit).unwrap_or_else(|| {
        let lacks = Some("the graph, the diffs, the steps' details and the last steps");
        let least = Extent { graph: false, diff_lines: 0, details: false, lacks };
        first_that_fit(blocks(plan, &stages, least), limit)
    })
}

/// The gravest come first, and the page can end after any of them.
fn blocks(plan: &PlanDocument, stages: &[Stage], extent: Extent) -> Vec<String> {
    let (label, rest) = plan.headline();
    let mut blocks = vec![format!("**{}:** {}\n", prose(&label), prose(&rest))];
    blocks.extend(
        plan.assumed.iter().map(|assumed| format!("\n> **Offline:** {}\n", prose(assumed))),
    );
    blocks.extend(extent.lacks.map(|lacks| {
        format!(
            "\n> **Shortened** to fit a comment: this leaves out {lacks}. \
             `--format text` shows all {}.\n",
            count(plan.steps.len(), "step")
        )
    }));

    let consents = plan.reasons_for_consent();
    let mut notices: Vec<_> = consents
        .map(|(consent, why)| format!("- **Needs consent ({consent}):** {}\n", prose(why)))
        .collect();
    notices.extend(plan.needs_ca_key.then(|| format!("- **Needs** {NEEDS_CA_KEY}\n")));
    notices
        .extend(plan.warnings.iter().map(|warning| format!("- **Warning:** {}\n", prose(warning))));
    section(&mut blocks, "\n", notices);

    let mut steps = Vec::new();
    for (number, stage) in (1..).zip(stages) {
        let marker = format!("{number}. ");
        let manner = stage.manner().map(|manner| format!(" ({manner})")).unwrap_or_default();
        steps.push(format!("{marker}**{}**{manner}\n", prose(&stage.who())));
        steps.extend(stage.rows().iter().map(|line| row(line, marker.len(), extent)));
    }
    section(&mut blocks, "\n#### Steps\n\n", steps);
    let diffs = plan.diffs.iter().map(|change| diff(change, extent.diff_lines));
    section(&mut blocks, "\n#### Diffs\n", diffs.collect());

    if extent.graph && !stages.is_empty() {
        let graph = fenced("mermaid", &graph::mermaid(stages));
        blocks.push(format!("\n<details><summary>Graph</summary>\n\n{graph}\n</details>\n"));
    }
    blocks
}

fn section(blocks: &mut Vec<String>, heading: &str, content: Vec<String>) {
    if !content.is_empty() {
        blocks.push(heading.to_owned());
        blocks.extend(content);
    }
}

fn row(row: &Row, indent: usize, extent: Extent) -> String {
    let on = |members: &Option<String>| {
        members.as_ref().map(|members| format!(" on {}", prose(members))).unwrap_or_default()
    };
    let (name, reason) = (code(row.name), prose(row.reason));
    let mut lines = format!("{:indent$}- {name}{}: {reason}\n", "", on(&row.only));
    let details = row
        .details
        .iter()
        .filter(|_| extent.details)
        .map(|(members, detail)| detail.lines().map(code).join("<br>") + &on(members));
    for line in details.chain(row.notes.iter().map(|note| format!("*{}*", prose(note)))) {
        lines += &format!("{:indent$}  - {line}\n", "");
    }
    lines
}

fn diff(diff: &DiffDocument, most: usize) -> String {
    let mut block = format!("\n{} on {}", code(&diff.path), prose(&diff.members.join(", ")));
    let (shown, hidden) = diff.lines.split_at(most.min(diff.lines.len()));
    if !hidden.is_empty() {
        block += &format!(" ({} not shown)", count(hidden.len(), "line"));
    }
    match shown.is_empty() {
        true => block + "\n",
        false => format!("{block}\n\n{}", fenced("diff", shown)),
    }
}
