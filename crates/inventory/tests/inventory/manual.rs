//! Keeps the examples and the manual true.

use std::collections::BTreeSet;

use provision_inventory::{Resource, schema};
use provision_spec::{DEFAULTS_EDITION, default_settings};
use serde_json::Value;

use super::*;

fn yaml_files(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(paths.filter(|path| path.extension() == Some("yaml".as_ref())));
    assert!(!files.is_empty());
    files
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs/reference").join(name)).unwrap()
}

/// The text of a page from one heading up to the next of its level.
fn section(page: &str, heading: &str) -> String {
    page.split("\n## ").find(|section| section.starts_with(heading)).unwrap().to_owned()
}

/// The words in backticks that start the rows of tables.
fn row_heads(text: &str) -> BTreeSet<String> {
    let heads = text.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    heads.map(str::to_owned).collect()
}

fn yaml_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap())
}

#[test]
fn every_example_inventory_is_valid() {
    for file in yaml_files("inventories") {
        let cluster = load(&file, Access::InventoryFolder).unwrap();
        let expected = usize::from(!cluster.tls.enabled);
        assert_eq!(cluster.warnings.len(), expected, "{file:?}: {:?}", cluster.warnings);
        assert_eq!(Vec::from_iter(cluster.advisories()), [""; 0], "{file:?}");
    }
}

#[test]
fn the_example_playbooks_are_valid_together() {
    let files = yaml_files("playbooks/examples");
    let cluster = read(format!("{HEAD}{MEMBERS}playbooks: {files:?}")).unwrap();
    let used = BTreeSet::from_iter(tasks(&cluster, "a").into_iter().map(|task| task.playbook));
    for file in files {
        assert!(used.contains(file.file_name().unwrap().to_str().unwrap()), "{file:?}");
    }
}

#[test]
fn the_schema_beside_the_examples_is_current() {
    let file = repository().join("inventories/cluster.schema.json");
    if std::env::var_os("UPDATE_MANUAL").is_some_and(|value| value == "1") {
        fs::write(&file, format!("{:#}\n", schema())).unwrap();
    }
    let text = fs::read_to_string(file).unwrap();
    let hint = "run this test with UPDATE_MANUAL=1";
    assert!(serde_json::from_str::<Value>(&text).unwrap() == schema(), "{hint}");
}

#[test]
fn the_manual_lists_the_default_settings() {
    let text = section(&page("inventory.md"), "Settings");
    let defaults = default_settings(DEFAULTS_EDITION, "3.5.30".parse().unwrap());
    assert_eq!(row_heads(&text).len(), defaults.len());
    for (key, value) in defaults {
        assert!(text.contains(&format!("| `{key}` | `{value}` |")), "{key}");
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    for block in yaml_blocks(&page("inventory.md")) {
        let required = HEAD.split_inclusive('\n').chain([MEMBERS]);
        let has = |part: &&str| {
            block.lines().any(|line| line.split(':').next() == part.split(':').next())
        };
        let rest: String = required.filter(|part| !has(part)).collect();
        assert_eq!(read(format!("{block}{rest}")).err(), None);
    }
    for block in yaml_blocks(&page("playbooks.md")) {
        assert_eq!(Folder::new(&block.replace("etcd1", "a")).load(Access::Anywhere).err(), None);
    }
}

#[test]
fn the_manual_lists_the_variables_and_the_builtin_ids() {
    let list = "{% for k in cluster %}cluster.{{ k }} {% endfor %}\
                {% for k in member %}member.{{ k }} {% endfor %}";
    let documented = row_heads(&section(&page("playbooks.md"), "Templates"));
    let uses: String =
        documented.iter().map(|name| format!("{{% if {name} %}}{{% endif %}}")).collect();
    let folder = Folder::new(&format!("tasks: [{{id: x, command: {{run: '{list}{uses}'}}}}]"));
    let mut tasks = tasks(&folder.load(Access::Anywhere).unwrap(), "a");

    let Resource::Command { run, .. } = tasks.pop().unwrap().resource else { panic!() };
    assert_eq!(BTreeSet::from_iter(run.split_whitespace().map(str::to_owned)), documented);
    let text = section(&page("playbooks.md"), "Tasks");
    for task in tasks {
        assert!(text.contains(&format!("`{}`", task.id)), "playbooks.md lacks {}", task.id);
    }
}
