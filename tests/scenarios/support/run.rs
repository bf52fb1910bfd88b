//! One finished run of a program, and what is asserted of it.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// The binary under test, which `cargo xtask test` builds before the tests.
pub fn product() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let product = test.ancestors().nth(2).unwrap().join("etcdctl-provision");
    assert!(product.exists(), "{} is missing; run `cargo xtask test`", product.display());
    product
}

/// With this set to 1, the product prints `done ID` after each step.
pub const VERBOSE: &str = "ETCDCTL_PROVISION_VERBOSE";

pub struct Run {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let words = command
            .get_args()
            .skip_while(|word| *word != "--")
            .skip(2)
            .map(|word| word.to_string_lossy());
        let words: Vec<_> = words
            .filter(|word| word.len() < 200 && !word.ends_with(".pem") && !word.contains("://"))
            .collect();
        Self::from_output(words.join(" "), &output)
    }

    /// Prints the run too, so that a failing test shows all that led up to it.
    pub fn from_output(command: String, output: &Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        let run = Self { command, code: output.status.code(), stdout, stderr };
        let shown = if run.stdout.starts_with(['{', '[']) { "" } else { &run.stdout };
        println!("$ {} -> {:?}\n{shown}{}", run.command, run.code, run.stderr);
        run
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self}"))
    }

    /// The ids of a JSON plan's steps.
    #[track_caller]
    pub fn steps(&self) -> Vec<String> {
        let steps = self.json()["steps"].as_array().unwrap().clone();
        steps.iter().map(|step| step["id"].as_str().unwrap().to_owned()).collect()
    }

    /// The ids of the steps that stderr reported as done, in that order.
    pub fn done(&self) -> Vec<String> {
        self.stderr.lines().filter_map(finished_step).collect()
    }
}

pub(super) fn finished_step(line: &str) -> Option<String> {
    Some(line.strip_prefix("done ")?.split(' ').next()?.to_owned())
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {:?}\n{}{}", self.command, self.code, self.stdout, self.stderr)
    }
}
