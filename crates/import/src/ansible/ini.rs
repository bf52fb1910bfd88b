//! Ansible's INI dialect, which no INI library reads: most of its lines are not `key=value`.

use std::rc::Rc;

use indexmap::IndexMap;
use provision_inventory::Error;
use provision_inventory::input::Document;
use provision_inventory::name::is_made_of;

use super::groups::Inventory;
use crate::node::{Entries, Node, Shape};
use crate::source::Place;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Children,
    Vars,
}

pub(crate) fn has_sections(text: &str) -> bool {
    text.lines().any(|line| line.trim_start().starts_with('[') && line.contains(']'))
}

pub(super) fn parse(document: &Rc<Document>) -> Result<Inventory, Error> {
    let mut inventory = Inventory::default();
    let (mut group, mut section) = ("ungrouped", Section::Hosts);
    // Groups that have been named before their own section, with the parents that wait for them.
    let mut awaited = IndexMap::<&str, (Place, Vec<(&str, Place)>)>::new();
    let mut offset = 0;
    for line in document.text.split_inclusive('\n') {
        let at = Place { document: document.clone(), offset };
        offset += line.len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(heading) = heading(line, &at)? {
            (group, section) = heading;
            if section != Section::Vars {
                for (parent, at) in
                    awaited.swap_remove(group).into_iter().flat_map(|section| section.1)
                {
                    inventory.group(parent).children.insert(group.to_owned(), at);
                }
            } else if !inventory.has_group(group) {
                awaited.entry(group).or_insert((at, Vec::new()));
            }
            inventory.group(group);
            continue;
        }
        match section {
            Section::Hosts => {
                let (pattern, vars) = host_line(line, &at)?;
                inventory.add_hosts(group, &pattern, &vars.into(), &at)?;
            }
            Section::Vars => {
                let (key, value) = variable(line, &at)?;
                inventory.group(group).vars.insert(key, value);
            }
            Section::Children => {
                let child = without_comment(line);
                if !is_group_name(child) {
                    return Err(
                        at.error("this is not a group's name", "write one name on each line")
                    );
                }
                if inventory.has_group(child) {
                    inventory.group(group).children.insert(child.to_owned(), at);
                } else {
                    awaited.entry(child).or_insert((at.clone(), Vec::new())).1.push((group, at));
                }
            }
        }
    }
    match awaited.values().map(|(at, _)| at).min_by_key(|at| at.offset) {
        Some(at) => Err(at.error(
            "the group named here has no section of hosts or children",
            "correct the name, or add the section, even if it is empty",
        )),
        None => inventory.finish(),
    }
}

fn heading<'a>(line: &'a str, at: &Place) -> Result<Option<(&'a str, Section)>, Error> {
    let Some(rest) = without_comment(line).strip_prefix('[') else { return Ok(None) };
    let invalid = || {
        let hint = "write [group], [group:children] or [group:vars], without spaces";
        at.error("this is not a section heading", hint)
    };
    let (inside, after) = rest.split_once(']').ok_or_else(invalid)?;
    if after.starts_with(|c: char| !c.is_whitespace()) && inside.contains([':', '.']) {
        // A host that starts with a range, or an address in brackets before its port.
        return Ok(None);
    }
    let (name, section) = match inside.split_once(':') {
        None => (inside, Section::Hosts),
        Some((name, "hosts")) => (name, Section::Hosts),
        Some((name, "children")) => (name, Section::Children),
        Some((name, "vars")) => (name, Section::Vars),
        Some(_) => return Err(invalid()),
    };
    if is_group_name(name) && after.is_empty() { Ok(Some((name, section))) } else { Err(invalid()) }
}

fn is_group_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ":]=".contains(c))
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or(line).trim_end()
}

fn host_line(line: &str, at: &Place) -> Result<(String, Entries), Error> {
    let unclosed = || at.error("a quote is not closed", "close it on the same line");
    let mut words = words(line).ok_or_else(unclosed)?.into_iter();
    let pattern = words.next().unwrap_or_default();
    let read = |word: String| {
        if word.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            return Err(at.error("two words run together", "put the value in straight quotes"));
        }
        variable(&word, at)
    };
    Ok((pattern, words.map(read).collect::<Result<_, _>>()?))
}

fn variable(text: &str, at: &Place) -> Result<(String, Node), Error> {
    match text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value)) if is_made_of(key, "_-.") => {
            Ok((key.to_owned(), Node { at: at.clone(), shape: literal(value) }))
        }
        _ => Err(at.error(
            "a variable here is not written as key=value",
            "after a host, put no spaces around `=` and quote a value that has spaces; a comment \
             after a value starts with `#`",
        )),
    }
}

/// Ansible reads a value as a Python literal if it is one, and as text otherwise. So a comment may
/// follow a number or a quoted string, but is part of a bare word.
fn literal(text: &str) -> Shape {
    let quoted = |mark: char| {
        let (inside, after) = text.strip_prefix(mark)?.split_once(mark)?;
        without_comment(after).trim().is_empty().then_some(inside)
    };
    let bare = without_comment(text);
    match quoted('"').or(quoted('\'')) {
        Some(inside) if inside.contains('\\') => Shape::Opaque(text.into()),
        Some(inside) => Shape::Text(inside.into()),
        None if bare == "None" => Shape::Null,
        None if bare.parse::<i64>().is_ok() || bare == "True" || bare == "False" => {
            Shape::Text(bare.into())
        }
        None => Shape::Text(text.into()),
    }
}

/// Splits as Python's `shlex` does, where, unlike in a shell, `#` starts a comment even within a word.
pub(super) fn words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let mut rest = line.chars();
    while let Some(c) = rest.next() {
        match c {
            '#' => break,
            ' ' | '\t' | '\n' => words.extend(word.take()),
            '\\' => word.get_or_insert_default().push(rest.next()?),
            '"' | '\'' => {
                let word = word.get_or_insert_default();
                loop {
                    match rest.next()? {
                        end if end == c => break,
                        '\\' if c == '"' => match rest.next()? {
                            escaped @ ('"' | '\\') => word.push(escaped),
                            other => word.extend(['\\', other]),
                        },
                        other => word.push(other),
                    }
                }
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    Some(words)
}
