//! What a page tells its reader to do.

use std::ops::Range;

pub enum Step {
    Command(Command),
    SetKeys { file: String, yaml: String },
    Patch { file: String, diff: String },
}

pub struct Command {
    pub script: String,
    /// The numbers of the page's lines that show its output, counted from 0.
    pub output: Range<usize>,
}

impl Command {
    pub fn exit_code(&self) -> i32 {
        self.script.split_once("# exits with ").map_or(0, |(_, code)| code.parse().unwrap())
    }

    pub fn keeps_running(&self) -> bool {
        self.script.ends_with("# keeps running")
    }
}

pub fn steps(lines: &[String]) -> Vec<Step> {
    let fences = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].starts_with("```")));
    let mut steps = Vec::new();
    for pair in fences.chunks(2) {
        let body = pair[0] + 1..pair[1];
        let text = lines[body.clone()].join("\n") + "\n";
        match Vec::from_iter(lines[pair[0]][3..].split(' '))[..] {
            ["console"] => steps.extend(commands(lines, body).into_iter().map(Step::Command)),
            ["yaml", file] => steps.push(Step::SetKeys { file: file.into(), yaml: text }),
            ["diff", file] => steps.push(Step::Patch { file: file.into(), diff: text }),
            _ => {}
        }
    }
    steps
}

fn commands(lines: &[String], block: Range<usize>) -> Vec<Command> {
    let mut commands = Vec::new();
    for at in block {
        if let Some(script) = lines[at].strip_prefix("$ ") {
            commands.push(Command { script: script.into(), output: at + 1..at + 1 });
            continue;
        }
        let command = commands.last_mut().expect("a console block starts with a command");
        match lines[at].strip_prefix("> ").filter(|_| command.output.is_empty()) {
            Some(more) => {
                command.script += &format!("\n{more}");
                command.output = at + 1..at + 1;
            }
            None => command.output.end = at + 1,
        }
    }
    commands
}
