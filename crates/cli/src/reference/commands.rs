//! Every command and flag, from the definitions that `--help` shows.

use clap::{Arg, Command, CommandFactory};
use itertools::Itertools;

use super::{check, prose, table};
use crate::commands::Arguments;

const HEAD: [&str; 3] = ["Argument", "Default", "Meaning"];

const COMMANDS: &str = "\
# Commands

Results go to stdout, and progress and errors go to stderr. Every command takes `--help`.
[Scripting](scripting.md) has the exit codes and the JSON.
";

/// The commands that have none under them, each with the words that call it.
fn leaves(path: &str, command: &Command) -> Vec<(String, Command)> {
    let below = command.get_subcommands().flat_map(|sub| {
        let path = format!("{path} {}", sub.get_name()).trim().to_owned();
        if sub.has_subcommands() { leaves(&path, sub) } else { vec![(path, sub.clone())] }
    });
    below.collect()
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help")
}

fn row(arg: &Arg) -> [String; 3] {
    let short = arg.get_short().map(|short| format!(", `-{short}`")).unwrap_or_default();
    let help = arg.get_help().expect("every argument has a comment").to_string();
    let (meaning, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let mut row = [format!("`{arg}`{short}"), described.replace(']', ""), format!("{meaning}.")];
    if arg.get_action().takes_values() {
        let defaults = arg.get_default_values().iter().filter(|value| !value.is_empty());
        row[1].extend(defaults.map(|value| format!("`{}`", value.display())));
        let values = arg.get_possible_values();
        if !values.is_empty() {
            let mut names = values.iter().map(|value| format!("`{}`", value.get_name()));
            row[2] += &format!(" One of {}.", names.join(", "));
        }
    }
    row
}

/// A heading without its remark in brackets.
fn title(heading: &str) -> &str {
    heading.split_once(" (").map_or(heading, |(title, _)| title)
}

fn link(title: &str, text: &str) -> String {
    format!("[{text}](#{})", title.to_lowercase().replace(' ', "-"))
}

/// `shared` has the flags that stand under a heading of their own in `--help`.
fn section(name: &str, command: &Command, shared: &[(&str, Vec<&Arg>)]) -> String {
    let about = command.get_about().expect("every command has a comment").to_string();
    let mut text = format!("\n## {name}\n\n{}.\n", prose(&about));
    text +=
        &table(HEAD, arguments(command).filter(|arg| arg.get_help_heading().is_none()).map(row));
    let takes = shared.iter().filter_map(|(heading, all)| {
        let own = arguments(command).filter(|arg| arg.get_help_heading() == Some(heading));
        let own = own.filter(|arg| !arg.is_global_set()).filter_map(Arg::get_long).collect_vec();
        let group = link(title(heading), &title(heading).to_lowercase());
        match own.len() {
            0 => None,
            count if count == all.len() => Some(format!("the {group}")),
            _ => Some(format!("`--{}` of the {group}", own.join("`, `--"))),
        }
    });
    let takes = takes.collect_vec();
    if !takes.is_empty() {
        text += &format!("\nIt takes {}.\n", takes.join(", and "));
    }
    if let Some(examples) = command.get_after_help() {
        let examples = examples.to_string();
        let (examples, remark) = examples.split_once("\n\n").unwrap_or((&examples, ""));
        let mut lines = examples.lines().skip(1).map(str::trim);
        text += format!("\n```sh\n{}\n```\n\n{remark}", lines.join("\n")).trim_end();
        text += "\n";
    }
    text
}

#[test]
fn the_page_of_commands_is_current() {
    let mut root = Arguments::command().disable_help_subcommand(true);
    root.build();
    let commands = leaves("", &root);
    let all = || commands.iter().flat_map(|(_, command)| arguments(command));
    let shared = all().filter_map(Arg::get_help_heading).unique().map(|heading| {
        let under_it = all().filter(|arg| arg.get_help_heading() == Some(heading));
        (heading, under_it.unique_by(|arg| arg.get_id()).collect_vec())
    });
    let shared = shared.collect_vec();

    let mut page = COMMANDS.to_owned();
    let mut index = commands.iter().map(|(name, _)| link(name, &format!("`{name}`")));
    page += &format!("\n{}\n", index.join(", "));
    for (heading, flags) in &shared {
        page += &format!("\n## {}\n", title(heading));
        page += &table(HEAD, flags.iter().copied().map(row));
    }
    page.extend(commands.iter().map(|(name, command)| section(name, command, &shared)));
    check("commands.md", "the arguments in crates/cli/src/commands and flags.rs", &page);
}
