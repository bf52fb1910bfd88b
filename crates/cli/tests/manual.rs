//! Keeps the manual in step with the binary.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use provision_plan::state::Code;

type Flags = BTreeSet<String>;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn run(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"));
    command.current_dir(folder).args(arguments.split_whitespace()).output().unwrap()
}

/// The flags of every command that has none under it.
fn commands(name: &str, found: &mut BTreeMap<String, Flags>) {
    let help = String::from_utf8(run(&repository(), &format!("{name} -h")).stdout).unwrap();
    let entries = |heading: &str| {
        let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
        let sections = sections.filter(|(title, _)| title.to_lowercase().contains(heading));
        let lines = sections
            .flat_map(|(_, section)| section.lines())
            .filter(|line| !line.starts_with("       "));
        lines
            .map(|line| line.split_whitespace().map(str::to_owned).collect())
            .collect::<Vec<Vec<_>>>()
    };
    let below = entries("commands");
    if below.is_empty() {
        let flags = entries("options").into_iter();
        let flags = flags.filter_map(|words| words.into_iter().find(|word| word.starts_with("--")));
        found.insert(name.trim().to_owned(), flags.collect());
    }
    for words in below.iter().filter(|words| words[0] != "help") {
        commands(&format!("{name} {}", words[0]), found);
    }
}

#[test]
fn the_page_of_commands_has_every_command_with_its_flags() {
    let page = std::fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    let rows = |heading: &str| {
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let rows = section.lines().filter(|line| line.starts_with("| `"));
        rows.map(|row| row.split('|').skip(1).collect()).collect::<Vec<Vec<_>>>()
    };
    let flags = |cell: &str| {
        cell.split('`').filter(|word| word.starts_with("--")).map(str::to_owned).collect::<Flags>()
    };
    let shared = |heading| rows(heading).iter().flat_map(|row| flags(row[0])).collect::<Flags>();
    let documented = rows("The commands").into_iter().map(|row| {
        let mut all = &shared("Flags of every command") | &flags(row[1]);
        if row[0].contains('✎') {
            all.extend(shared("Flags of the commands that change"));
        }
        (row[0].split('`').nth(1).unwrap().to_owned(), all)
    });

    let mut actual = BTreeMap::new();
    commands("", &mut actual);
    assert_eq!(documented.collect::<BTreeMap<_, _>>(), actual);
}

#[test]
fn the_manual_lists_every_code_and_those_that_can_be_waived() {
    let page = std::fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    let section =
        |heading| page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows =
        ["Findings", "Errors of commands"].into_iter().flat_map(|heading| section(heading).lines());
    let listed: BTreeSet<_> =
        rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed, Code::ALL.iter().map(|code| code.name()).collect());

    let sentence = page.split_once("`--waive` takes ").unwrap().1.split('.').next().unwrap();
    let waivable: Vec<_> = sentence.split('`').skip(1).step_by(2).collect();
    assert_eq!(waivable, Code::WAIVABLE.map(Code::name));
    let refused = run(&repository(), "apply --waive quorum-lost");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains(&waivable.join(", ")));
}

/// GitHub drops all punctuation but hyphens and underscores.
fn anchor_of(heading: &str) -> String {
    let dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    heading.to_lowercase().replace(dropped, "").replace(' ', "-")
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    let docs =
        std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in docs.filter(|path| path.is_file()).chain([repository().join("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                let mut headings =
                    text.lines().filter_map(|line| line.trim_start_matches('#').strip_prefix(' '));
                headings.any(|heading| anchor_of(heading) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{page:?} links to {link}");
        }
    }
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
    let page = std::fs::read_to_string(root.join("docs/security.md")).unwrap();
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
