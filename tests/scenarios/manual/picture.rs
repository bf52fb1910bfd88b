//! `docs/apply.svg`, the README's picture, drawn from the output that the tutorial shows.

use super::page::{self, Step};
use super::*;

const COMMANDS: [&str; 2] = ["etcdctl-provision apply", "etcdctl-provision status"];
const MOST_LINES: usize = 22;
const LINE_HEIGHT: usize = 20;
/// 80 columns of a 15 px font, and the margins.
const WIDTH: usize = 760;

fn draw(tutorial: &str) -> String {
    let page = Vec::from_iter(tutorial.lines().map(str::to_owned));
    let steps = page::steps(&page);
    let sessions = COMMANDS.map(|script| {
        let output = steps.iter().find_map(|step| match step {
            Step::Command(command) if command.script == script => Some(command.output.clone()),
            _ => None,
        });
        [&[format!("$ {script}")], &page[output.unwrap()]].concat()
    });
    let lines = sessions.join(&String::new());
    assert!(lines.len() <= MOST_LINES, "too long to read in the README:\n{}", lines.join("\n"));

    let height = (lines.len() + 1) * LINE_HEIGHT + 10;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="15" fill="#e6edf3">
<title>A first apply on three hosts, then status</title>
<rect width="100%" height="100%" rx="8" fill="#161b22"/>
"##
    );
    for (number, line) in (1..).zip(&lines).filter(|(_, line)| !line.is_empty()) {
        let style =
            if line.starts_with("$ ") { r##" fill="#56d364" font-weight="bold""## } else { "" };
        let (y, text) =
            (number * LINE_HEIGHT + 10, line.replace('&', "&amp;").replace('<', "&lt;"));
        svg += &format!("<text x=\"18\" y=\"{y}\" xml:space=\"preserve\"{style}>{text}</text>\n");
    }
    svg + "</svg>\n"
}

/// Fails if the picture is not the tutorial's, or with `UPDATE_MANUAL=1` draws it again.
pub fn check() -> Result<()> {
    let svg = draw(&std::fs::read_to_string(in_docs("tutorial.md"))?);
    if is_updating() {
        std::fs::write(in_docs("apply.svg"), &svg)?;
    }
    let is_current = std::fs::read_to_string(in_docs("apply.svg"))? == svg;
    assert!(is_current, "docs/apply.svg is stale; UPDATE_MANUAL=1 draws it again");
    Ok(())
}
