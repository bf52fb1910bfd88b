//! Keeps the manual in step with the binary.

#![cfg(test)]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use provision_plan::state::Code;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn run(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"));
    command.current_dir(folder).args(arguments.split_whitespace()).output().unwrap()
}

/// README.md, and the pages in all folders of `docs`.
fn pages() -> Vec<PathBuf> {
    fn under(path: PathBuf) -> Vec<PathBuf> {
        match std::fs::read_dir(&path) {
            Ok(entries) => entries.flat_map(|entry| under(entry.unwrap().path())).collect(),
            Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "md").then_some(path)),
        }
    }
    [under(repository().join("docs")), vec![repository().join("README.md")]].concat()
}

/// As `wc -w` counts, without generated pages and the output that the scenarios write into pages.
fn words_written_by_hand(page: &Path) -> usize {
    let text = std::fs::read_to_string(page).unwrap();
    if text.starts_with("<!-- Generated") {
        return 0;
    }
    let is_run = page.ends_with("tutorial.md") || page.parent().unwrap().ends_with("recipes");
    let mut in_console = false;
    let by_hand = text.lines().filter(|line| {
        if line.starts_with("```") {
            in_console = is_run && *line == "```console";
        }
        !in_console || line.starts_with("$ ") || line.starts_with("> ")
    });
    by_hand.flat_map(str::split_whitespace).count()
}

#[test]
fn the_manual_has_at_most_22000_words_written_by_hand() {
    let counts =
        Vec::from_iter(pages().into_iter().map(|page| (words_written_by_hand(&page), page)));
    let total: usize = counts.iter().map(|(count, _)| count).sum();
    let list = counts.iter().map(|(count, page)| format!("\n{count:6} {}", page.display()));
    assert!(total <= 22_000, "{total} words:{}", String::from_iter(list));
}

#[test]
fn waive_refuses_other_codes_and_lists_those_that_it_takes() {
    let refused = run(&repository(), "apply --waive quorum-lost");
    assert_eq!(refused.status.code(), Some(2));
    let waivable = Code::WAIVABLE.map(Code::name).join(", ");
    assert!(String::from_utf8_lossy(&refused.stderr).contains(&waivable));
}

/// GitHub drops all punctuation but hyphens and underscores.
fn anchor_of(heading: &str) -> String {
    let dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    heading.to_lowercase().replace(dropped, "").replace(' ', "-")
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([repository().join("CHANGELOG.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                let mut headings =
                    text.lines().filter_map(|line| line.trim_start_matches('#').strip_prefix(' '));
                headings.any(|heading| anchor_of(heading) == anchor)
            };
            if !(target.exists() && (anchor.is_empty() || has_heading())) {
                broken.push(format!("{} links to {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readmes_inventory_and_the_starter_are_valid_and_init_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let code = |arguments| run(folder.path(), arguments).status.code();
    assert_eq!((code("init"), code("validate")), (Some(0), Some(0)));
    assert!(folder.path().join("cluster.schema.json").exists());

    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let inventory = readme.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    std::fs::write(folder.path().join("cluster.yaml"), inventory).unwrap();
    assert_eq!((code("init"), code("validate")), (Some(2), Some(0)));
    assert_eq!(std::fs::read_to_string(folder.path().join("cluster.yaml")).unwrap(), inventory);
}

#[test]
fn a_result_that_cannot_be_written_exits_with_1() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"))
        .arg("schema")
        .stdout(full)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout"));
}

#[test]
fn each_line_of_the_threat_model_names_a_scenario() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = std::fs::read_to_string(root.join("docs/reference/security.md")).unwrap();
    let rows =
        page.split_once("## Threat model").unwrap().1.lines().filter(|line| line.starts_with("| "));
    let tests: Vec<_> = rows.skip(1).map(|row| row.rsplit('`').nth(1).unwrap()).collect();
    assert!(tests.len() > 5);
    for test in tests {
        let mut grep = std::process::Command::new("grep");
        let found =
            grep.arg("-rq").arg(format!("^fn {test}()")).arg(root.join("tests/scenarios")).status();
        assert!(found.unwrap().success(), "{test}");
    }
}
