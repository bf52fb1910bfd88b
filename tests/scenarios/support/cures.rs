//! Does what `doctor` says, as an operator who reads only its first error would.

use super::{Value, World};

impl World {
    /// The first error of `doctor`, if there is one.
    #[track_caller]
    pub fn first_error(&self) -> Option<Value> {
        let findings = self.run("doctor --format json").json()["findings"].take();
        let first =
            findings.as_array().unwrap().iter().find(|finding| finding["severity"] == "error");
        first.inspect(|finding| println!("{finding}")).cloned()
    }

    /// Runs the first error's command, three times at most, and expects a healthy cluster. No
    /// command may be refused. Returns the commands.
    #[track_caller]
    pub fn follow_the_hints(&self) -> Vec<String> {
        let mut commands = Vec::new();
        while let Some(finding) = self.first_error() {
            let words: Vec<String> = serde_json::from_value(finding["command"].clone())
                .unwrap_or_else(|_| panic!("no command in {finding}"));
            commands.push(words.join(" "));
            assert!(commands.len() <= 3, "the hints go in a circle: {commands:?}");
            let run = self.run(&format!("{} --yes --allow downtime", words.join(" ")));
            assert!(matches!(run.code, Some(0 | 1)), "{run}");
        }
        self.assert_healthy();
        commands
    }
}
