//! A plan for the terminal.

use provision_plan::saved::PlanDocument;

use super::outline::Row;
use super::{NEEDS_CA_KEY, outline};
use crate::terminal::{Text, Tone};

/// One long name of a task does not push every reason to the right.
const WIDEST_NAME: usize = 20;

pub fn page(plan: &PlanDocument) -> Text {
    let mut text = Text::new();
    let (label, rest) = plan.headline();
    let tone = if plan.verdict.is_grave() { Tone::Warning } else { Tone::Good };
    text.paragraph(0, tone, &format!("{label}: "), &rest);
    if let Some(assumed) = &plan.assumed {
        text.paragraph(0, Tone::Warning, "Offline: ", assumed);
    }
    if !plan.steps.is_empty() {
        text.blank();
        steps(&mut text, plan);
        diffs(&mut text, plan);
        text.blank();
    }
    for (consent, why) in plan.reasons_for_consent() {
        text.paragraph(0, Tone::Warning, &format!("needs consent ({consent}): "), why);
    }
    if plan.needs_ca_key {
        text.paragraph(0, Tone::Strong, "needs ", NEEDS_CA_KEY);
    }
    for warning in &plan.warnings {
        text.paragraph(0, Tone::Warning, "warning: ", warning);
    }
    text
}

fn steps(text: &mut Text, plan: &PlanDocument) {
    let names = plan.steps.iter().map(|step| outline::name(step).len());
    let width = names.filter(|width| *width <= WIDEST_NAME).max().unwrap_or(0);
    for (number, stage) in (1..).zip(outline::stages(&plan.steps)) {
        let manner = stage.manner().map(|manner| format!(" ({manner})")).unwrap_or_default();
        text.line([(Tone::Strong, format!("{number}. {}", stage.who())), (Tone::Faint, manner)]);
        stage.rows().iter().for_each(|line| row(text, line, width));
    }
}

fn row(text: &mut Text, row: &Row, width: usize) {
    let on = |members: &Option<String>| {
        members.as_ref().map(|members| format!("[{members}] ")).unwrap_or_default()
    };
    let tone = if row.grave { Tone::Warning } else { Tone::Plain };
    text.paragraph(3, tone, &format!("{:width$}  ", row.name), &(on(&row.only) + row.reason));
    for (members, detail) in &row.details {
        text.paragraph(width + 5, Tone::Faint, &format!("- {}", on(members)), detail);
    }
    for note in &row.notes {
        text.paragraph(width + 5, Tone::Plain, "", note);
    }
}

fn diffs(text: &mut Text, plan: &PlanDocument) {
    for diff in &plan.diffs {
        let members = format!(" on {}", diff.members.join(", "));
        text.blank().line([(Tone::Strong, &diff.path), (Tone::Plain, &members)]);
        for line in &diff.lines {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                _ => Tone::Faint,
            };
            text.line([(tone, format!("   {line}"))]);
        }
    }
}
