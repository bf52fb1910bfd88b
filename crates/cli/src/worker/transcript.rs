//! What a worker sent and how it ended, and from that the place and cause of its failure.

use std::io;
use std::io::{BufRead, BufReader, PipeReader};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};

use nix::libc::SIGALRM;
use provision_engine::Failure;
use provision_inventory::activity::{Activity, Subject};
use provision_plan::state::Code;

use super::{MEMORY, NO_LIMITS, OUTPUT, SECONDS};
use crate::outcome::Exit;
use crate::terminal::relay::Message;

#[derive(Default)]
pub(super) struct Transcript {
    pub output: Vec<Message>,
    /// Those that have not ended, the innermost last.
    activities: Vec<Activity>,
    /// What Rust's runtime wrote as the worker died.
    crash_lines: Vec<String>,
    too_long: bool,
    status: ExitStatus,
}

impl Transcript {
    pub fn record(mut worker: Child, messages: PipeReader) -> io::Result<Self> {
        let (mut transcript, mut size) = (Self::default(), 0);
        for line in BufReader::new(messages).split(b'\n') {
            let line = line?;
            if size + line.len() > OUTPUT.bytes() {
                transcript.too_long = true;
                worker.kill()?;
                break;
            }
            match serde_json::from_slice(&line) {
                Ok(Message::Activity(Some(activity))) => transcript.activities.push(activity),
                Ok(Message::Activity(None)) => drop(transcript.activities.pop()),
                Ok(message) => {
                    size += line.len();
                    transcript.output.push(message);
                }
                Err(_) if line.is_empty() => {}
                Err(_) => {
                    let start = line.get(..200).unwrap_or(&line);
                    transcript.crash_lines.push(String::from_utf8_lossy(start).into_owned());
                }
            }
        }
        Ok(Self { status: worker.wait()?, ..transcript })
    }

    /// How the command ended, if it came to an end by itself.
    pub fn exit(&self) -> Option<Exit> {
        self.status.code().filter(|_| !self.too_long).and_then(Exit::from_code)
    }

    pub fn failure(&self, inputs: &[PathBuf]) -> Failure {
        let activity = self.activities.last();
        let names: Vec<_> = inputs.iter().map(|file| file.to_string_lossy()).collect();
        let place = activity.map_or_else(|| names.join(", "), |activity| activity.place.clone());
        let subject = activity.map(|activity| activity.subject);
        let (doing, advice) = match subject {
            Some(Subject::Template) => (
                "rendering this template",
                "look for a value that grows in a loop, a huge count or a very long expression, \
                 or else use fewer members and tasks",
            ),
            Some(Subject::Binary) => ("reading this binary", "ship a smaller file"),
            Some(Subject::Document) => (
                "reading this file",
                "give it fewer members, tasks and aliases, or name fewer inventories at a time",
            ),
            None => (
                "working out the result",
                "use fewer members and tasks or smaller files, or name fewer inventories at a time",
            ),
        };
        if let Some(limit) = self.limit_reached() {
            let hint = format!("{advice}\nif you trust the files, {NO_LIMITS}=1 lifts the limits");
            let message = format!("{place}: the limit of {limit} was reached while {doing}");
            return Failure::bad_input(message, hint);
        }
        if self.crashed_with("stack overflow") {
            let message = format!("{place}: nesting went too deep while {doing}");
            return Failure::bad_input(message, advice);
        }
        let message = format!("{place}: {doing} ended in a crash ({})", self.status);
        let failure = match subject {
            // MiniJinja panics at some arguments, which the template's author can change.
            Some(Subject::Template) => Failure::bad_input(message, advice),
            _ => Failure::failed(Code::Worker, message, "report this"),
        };
        failure.with_evidence(self.crash_lines.iter().cloned())
    }

    fn limit_reached(&self) -> Option<String> {
        if self.too_long {
            Some(format!("{} MiB of output", OUTPUT.0))
        } else if self.status.signal() == Some(SIGALRM) {
            Some(format!("{SECONDS} seconds"))
        } else if self.crashed_with("memory allocation") || self.crashed_with("capacity overflow") {
            Some(format!("{} MiB of memory", MEMORY.0))
        } else {
            None
        }
    }

    fn crashed_with(&self, phrase: &str) -> bool {
        self.crash_lines.iter().any(|line| line.contains(phrase))
    }
}
