//! Findings, with symptoms folded beneath their cause.

use provision_doctor::{Finding, Severity};

use crate::terminal::{Text, Tone};

pub fn text(findings: &[Finding]) -> Text {
    let mut text = Text::new();
    for (index, finding) in findings.iter().enumerate() {
        let member =
            finding.member.as_ref().map(|member| format!(" on {member}")).unwrap_or_default();
        if finding.symptom_of.is_some() {
            let named = finding.member.as_ref().is_some_and(|id| finding.message.contains(&id.0));
            let place = if named { "" } else { &member };
            let symptom = format!("{} ({}{place})", finding.message, finding.code);
            text.paragraph(2, Tone::Faint, "hence: ", &symptom);
            continue;
        }
        if index > 0 {
            text.blank();
        }
        let (tone, severity) = match finding.severity {
            Severity::Error => (Tone::Bad, "error "),
            Severity::Warning => (Tone::Warning, "warning "),
            Severity::Note => (Tone::Faint, "note "),
        };
        text.line([(tone, severity), (Tone::Strong, finding.code.name()), (Tone::Plain, &member)]);
        text.paragraph(2, Tone::Plain, "", &finding.message);
        for line in &finding.evidence {
            text.quote(4, line);
        }
        let path = finding.path.as_ref().filter(|path| !finding.message.contains(*path));
        for (label, value) in [
            ("path: ", path),
            ("likely from: ", finding.origin.as_ref()),
            ("fix: ", Some(&finding.fix)),
        ] {
            if let Some(value) = value {
                text.paragraph(2, Tone::Faint, label, value);
            }
        }
    }
    text
}
