//! Does what a page says, in order, and holds the output against what the page shows.

use std::collections::VecDeque;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Stdio;

use super::page::{self, Command, Step};
use super::*;

/// Only a terminal has a width, and `script` makes one. A dumb one gets no bars or colours.
const AT_80_COLUMNS: &str =
    r#"stty cols 80 rows 24; exec bash -eo pipefail -c "$SCRIPT" </dev/null"#;

pub struct Reader<'a> {
    world: &'a World,
    file: PathBuf,
    lines: Vec<String>,
    steps: VecDeque<Step>,
    search_path: String,
    version: String,
    /// The real output, cut as the page cuts it, with the lines that it belongs in.
    outputs: Vec<(Range<usize>, Vec<String>)>,
    running: Vec<Background>,
}

impl<'a> Reader<'a> {
    pub fn open(name: &str, world: &'a World) -> Result<Self> {
        let (file, release) = (in_docs(name), Release::v3_5()?);
        let lines = Vec::from_iter(fs::read_to_string(&file)?.lines().map(str::to_owned));
        let binary =
            std::env::var_os("PROVISION_MANUAL_BINARY").map_or_else(product, PathBuf::from);
        Ok(Self {
            world,
            file,
            steps: page::steps(&lines).into(),
            lines,
            search_path: world.lab.furnish(&binary, &release)?,
            version: release.version,
            outputs: Vec::new(),
            running: Vec::new(),
        })
    }

    /// Goes on through the next command that has `text` in it, and returns its whole run.
    pub fn follow_through(&mut self, text: &str) -> Result<Run> {
        while let Some(step) = self.steps.pop_front() {
            if let Some(run) = self.take(step)?.filter(|run| run.command.contains(text)) {
                return Ok(run);
            }
        }
        anyhow::bail!("{} has no further command with {text:?}", self.file.display())
    }

    /// Goes on to the end, and then checks or rewrites the page.
    pub fn finish(mut self) -> Result<()> {
        while let Some(step) = self.steps.pop_front() {
            self.take(step)?;
        }
        if is_updating() {
            for (place, real) in self.outputs.into_iter().rev() {
                self.lines.splice(place, real);
            }
            return Ok(fs::write(&self.file, self.lines.join("\n") + "\n")?);
        }
        for (place, real) in self.outputs {
            let shown = &self.lines[place.clone()];
            assert!(
                excerpt::words(shown) == excerpt::words(&real),
                "{}:{} shows\n{}\n\nand the command printed\n{}\n\nUPDATE_MANUAL=1 rewrites the page",
                self.file.display(),
                place.start,
                shown.join("\n"),
                real.join("\n"),
            );
        }
        Ok(())
    }

    fn take(&mut self, step: Step) -> Result<Option<Run>> {
        let read = |file: &str| fs::read_to_string(self.world.path(file));
        match step {
            Step::Command(command) if command.keeps_running() => self.start(&command)?,
            Step::Command(command) => return self.run(command).map(Some),
            Step::SetKeys { file, yaml } => {
                let yaml = yaml.replace(VERSION, &self.version);
                self.world.write(&file, &edits::set_keys(&read(&file)?, &yaml));
            }
            Step::Patch { file, diff } => {
                self.world.write(&file, &edits::patch(&read(&file)?, &diff));
            }
        }
        Ok(None)
    }

    fn start(&mut self, command: &Command) -> Result<()> {
        let mut shell = self.world.lab.command("bash");
        shell.arg("-c").arg(format!("exec {}", command.script)).env("PATH", &self.search_path);
        shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        self.running.push(Background(shell.spawn()?));
        Ok(())
    }

    fn run(&mut self, command: Command) -> Result<Run> {
        let mut script = self.world.lab.command("script");
        script.args(["--quiet", "--return", "--command", AT_80_COLUMNS, "/dev/null"]);
        script.envs([("SCRIPT", &*command.script), ("PATH", &self.search_path), ("TERM", "dumb")]);
        let output = script.stdin(Stdio::null()).output()?;
        let run = Run::from_output(command.script.clone(), &output).exits(command.exit_code());
        let shown = &self.lines[command.output.clone()];
        let real = excerpt::cut_like(shown, &self.as_on_any_machine(&run.stdout));
        self.outputs.push((command.output, real));
        Ok(run)
    }

    fn as_on_any_machine(&self, output: &str) -> Vec<String> {
        let lab = &self.world.lab;
        let output = output
            .replace(&*lab.dir().to_string_lossy(), "/srv/etcd")
            .replace(&*lab.home().to_string_lossy(), "~")
            .replace(&self.version, VERSION);
        let lines =
            Vec::from_iter(output.trim_end().lines().map(|line| line.trim_end().to_owned()));
        let mut entries = excerpt::entries(&lines);
        // Whether a host is slow enough for this note depends on the machine's load.
        entries.retain(|entry| !entry[0].starts_with("note: waiting for"));
        entries.concat()
    }
}
