//! The stages of a plan as a Mermaid flowchart.

use super::outline::{self, Lane, Stage};

/// A box lists no more steps than this.
const STEPS_IN_A_BOX: usize = 8;

pub fn mermaid(stages: &[Stage]) -> Vec<String> {
    let mut lines = vec!["flowchart TD".to_owned()];
    for (number, stage) in (1..).zip(stages) {
        match stage.manner() {
            Some(manner) => {
                lines.push(format!("  subgraph s{number} [\"{number}: {manner}\"]"));
                lines.push("    direction TB".into());
                for (index, lane) in stage.lanes.iter().enumerate() {
                    lines.push(format!("    s{number}m{index}{}", node("", lane)));
                }
                lines.push("  end".into());
            }
            None => lines.extend(
                (stage.lanes.iter())
                    .map(|lane| format!("  s{number}{}", node(&format!("{number}: "), lane))),
            ),
        }
        if number > 1 {
            lines.push(format!("  s{} --> s{number}", number - 1));
        }
    }
    lines.push("  classDef grave stroke:#d1242f,stroke-width:2px".into());
    lines
}

fn node(prefix: &str, lane: &Lane) -> String {
    let mut lines = vec![format!("<b>{prefix}{}</b>", label(lane.who))];
    lines.extend(lane.steps.iter().take(STEPS_IN_A_BOX).map(|step| label(outline::name(step))));
    if lane.steps.len() > STEPS_IN_A_BOX {
        lines.push(format!("and {} more", lane.steps.len() - STEPS_IN_A_BOX));
    }
    let grave = lane.steps.iter().any(|step| step.disruptive || step.destructive);
    format!("[\"{}\"]{}", lines.join("<br>"), if grave { ":::grave" } else { "" })
}

/// Mermaid reads `#35;` as the character of that number.
fn label(text: &str) -> String {
    let spell = |character: char| match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | ' ' => character.to_string(),
        other => format!("#{};", u32::from(other)),
    };
    text.chars().map(spell).collect()
}
