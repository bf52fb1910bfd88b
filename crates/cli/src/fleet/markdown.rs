//! The plans of several clusters, in one comment on a pull request.

use provision_plan::saved::PlanDocument;
use provision_plan::state::count;

use super::ClusterRun;
use super::summary::{result, summary, totals};
use crate::render;
use crate::render::markdown::{LIMIT, fenced, first_that_fit, prose};

const SHORTENED: &str = "\n> **Shortened** to fit a comment. `--format text` shows everything.\n";
/// In characters. A failure's section has all of its message.
const LONGEST_SUMMARY: usize = 240;

/// A list of all the clusters, and a section for each of which there is more to say.
pub fn page(entries: &[ClusterRun]) -> String {
    let (label, rest) = totals(entries);
    let mut page = format!("**{label}:** {rest}\n\n");
    let whole: Vec<_> = entries.iter().map(|entry| section(entry, usize::MAX)).collect();
    let list: String = entries.iter().map(item).collect();
    if page.len() + list.len() + whole.iter().map(String::len).sum::<usize>() <= LIMIT {
        return page + &list + &whole.concat();
    }

    let limit = LIMIT - SHORTENED.len();
    page += &list_within(entries, limit - page.len());
    // From the shortest up, so that what one does not need of its share goes to the longer ones.
    let mut sections: Vec<_> = entries.iter().zip(whole).collect();
    let mut by_length: Vec<_> = sections.iter_mut().collect();
    by_length.sort_by_key(|(_, whole)| whole.len());
    let mut room = limit.saturating_sub(page.len());
    for (left, (entry, text)) in (1..=entries.len()).rev().zip(by_length) {
        *text = section(entry, room / left);
        room = room.saturating_sub(text.len());
    }
    page += SHORTENED;
    page.extend(sections.into_iter().map(|(_, text)| text));
    page
}

/// The gravest first, as the list may have to end early.
fn list_within(entries: &[ClusterRun], limit: usize) -> String {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_by_key(|entry| {
        let grave = plans(entry).any(|plan| plan.verdict.is_grave());
        (entry.failure().is_none(), !grave, plans(entry).all(|plan| plan.steps.is_empty()))
    });
    let more = |number| format!("- and {}\n", count(number, "more cluster"));
    let list = first_that_fit(sorted.into_iter().map(item), limit - more(entries.len()).len());
    match entries.len().saturating_sub(list.lines().count()) {
        0 => list,
        hidden => list + &more(hidden),
    }
}

fn item(entry: &ClusterRun) -> String {
    let summary: String = summary(entry).chars().take(LONGEST_SUMMARY).collect();
    let failed = entry.failure().map(|_| format!(" ({})", result(entry).0)).unwrap_or_default();
    format!("- **{}**{failed}: {}\n", prose(&entry.label()), prose(&summary))
}

fn plans(entry: &ClusterRun) -> impl Iterator<Item = &PlanDocument> {
    entry.results.plans.iter().filter(|plan| !plan.is_blank())
}

/// Empty if there is nothing to say, or no room to say it.
fn section(entry: &ClusterRun, limit: usize) -> String {
    let heading = format!("\n### {}\n", prose(&entry.label()));
    let mut blocks = Vec::new();
    if let Some(failure) = entry.failure() {
        blocks.push(format!("\n**Error:** {}\n", prose(&failure.message)));
        blocks.extend(failure.state.iter().map(|state| format!("\n**State:** {}\n", prose(state))));
        blocks.push(format!("\n**Hint:** {}\n", prose(&failure.hint)));
        let evidence = Some(&failure.evidence).filter(|lines| !lines.is_empty());
        blocks.extend(evidence.map(|lines| format!("\n{}", fenced("text", lines))));
    }
    let room = limit.saturating_sub(heading.len());
    let mut body = first_that_fit(blocks, room);
    for plan in plans(entry) {
        let page = render::plan::markdown::page(plan, room.saturating_sub(body.len() + 1));
        body.extend((!page.is_empty()).then(|| format!("\n{page}")));
    }
    if body.is_empty() { body } else { heading + &body }
}
