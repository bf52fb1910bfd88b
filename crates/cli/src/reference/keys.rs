//! Every key of the inventory, from the schema.

use serde_json::Value;

use super::{check, prose, table};

const HEAD: [&str; 3] = ["Key", "Default", "Meaning"];

const KEYS: &str = "\
# Inventory keys

[The inventory](inventory.md) explains shared defaults, secrets and etcd's settings. A path on your
machine starts at the folder of the file that has it, unless it is absolute or starts with `~/`.
";

/// The schema of the keys under this one, and what a path has in between.
fn inner(schema: &Value) -> (&Value, &'static str) {
    match (&schema["items"], &schema["additionalProperties"]) {
        (items @ Value::Object(_), _) => inner(items),
        (_, named @ Value::Object(_)) => (inner(named).0, ".NAME"),
        _ => (schema, ""),
    }
}

fn keys(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    inner(schema).0["properties"].as_object().into_iter().flatten()
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().expect("every key has a comment").replace('\n', " ")
}

/// `whole` is what the schema asks beyond `parent` of an inventory that extends no other.
fn row(path: &str, name: &str, parent: &Value, whole: &Value) -> [String; 3] {
    let parent = inner(parent).0;
    let mut required = [parent, whole].into_iter().filter_map(|rules| rules["required"].as_array());
    let is_required = required.any(|names| names.contains(&name.into()));
    let text = description(&parent["properties"][name]);
    let otherwise = if is_required { "required" } else { "none" };
    let (meaning, default) = text.split_once(" Default: ").unwrap_or((&text, otherwise));
    [format!("`{path}`"), default.trim_end_matches('.').to_owned(), meaning.to_owned()]
}

fn rows_under(path: &str, schema: &Value, whole: &Value) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    for (name, child) in keys(schema) {
        let path = format!("{path}{}.{name}", inner(schema).1);
        rows.push(row(&path, name, schema, whole));
        // These are the keys of the cluster's `ssh`, which are described once.
        if path != "members.ssh" {
            rows.extend(rows_under(&path, child, &whole["properties"][name]));
        }
    }
    rows
}

#[test]
fn the_page_of_keys_is_current() {
    let schema = provision_inventory::schema();
    let whole = &schema["then"];
    let (sections, plain): (Vec<_>, Vec<_>) =
        keys(&schema).partition(|(_, child)| keys(child).next().is_some());
    let mut page = KEYS.to_owned();
    page += &table(HEAD, plain.into_iter().map(|(name, _)| row(name, name, &schema, whole)));
    for (name, section) in sections {
        let [_, default, meaning] = row(name, name, &schema, whole);
        let remark = if default == "required" { " This section is required." } else { "" };
        page += &format!("\n## {name}\n\n{}{remark}\n", prose(&meaning));
        page += &table(HEAD, rows_under(name, section, &whole["properties"][name]));
    }
    check("keys.md", "the comments on the keys in crates/inventory/src/inventory", &page);
}
