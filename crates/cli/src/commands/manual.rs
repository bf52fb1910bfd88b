//! `completions` and `man`, both made from the definitions that `--help` shows.

use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use provision_engine::Failure;
use serde_json::json;

use super::Arguments;
use crate::context::Context;
use crate::outcome::deliver;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  source <(etcdctl-provision completions bash)
  etcdctl-provision completions fish | source")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  etcdctl-provision man | man -l -
  etcdctl-provision man ~/.local/share/man/man1")]
pub struct Man {
    /// Write a page for each command into this folder
    dir: Option<PathBuf>,
}

pub fn completions(flags: &Completions) -> Outcome {
    // The generators panic on a closed pipe, so they write to memory.
    let mut script = Vec::new();
    let name = env!("CARGO_BIN_NAME");
    clap_complete::generate(flags.shell, &mut Arguments::command(), name, &mut script);
    // For bash, clap_complete 4.6 spells a hyphen in the program's name in two ways, so that
    // nothing after a subcommand would be completed.
    let (wrong, right) = (name.replace('-', "__subcmd__"), name.replace('-', "__"));
    deliver(String::from_utf8_lossy(&script).replace(&wrong, &right).as_bytes())
}

pub fn man(context: &Context, flags: &Man) -> Outcome {
    let command = Arguments::command().disable_help_subcommand(true);
    let Some(dir) = &flags.dir else {
        let mut page = Vec::new();
        let rendered = clap_mangen::Man::new(command).render(&mut page);
        rendered.map_err(|cause| Failure::local("write to", "stdout".as_ref(), &cause))?;
        return deliver(&page);
    };
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(command, dir))
        .map_err(|cause| Failure::local("write in", dir, &cause))?;
    let dir = dir.display().to_string();
    context.show(&json!({"dir": dir}), || {
        Text::new().paragraph(0, Tone::Good, "Wrote ", &format!("the man pages to {dir}.")).clone()
    });
    Ok(Answer::Yes)
}
