//! Running the programs that the lab is made of.

use std::io::{Seek, Write};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

/// The same on this machine and on hosts, whatever sudo or the user did to the variable.
pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// `nsenter`, with nothing of our environment.
pub(crate) fn nsenter() -> Command {
    let mut command = Command::new("/usr/bin/nsenter");
    command.env_clear().env("PATH", PATH).env("LANG", "C.UTF-8");
    command
}

/// The arguments that run an embedded script; its own arguments follow.
pub(crate) fn script(text: &str) -> [&str; 4] {
    ["sh", "-c", text, "lab"]
}

pub(crate) trait Run {
    /// Returns standard output, or an error that quotes what the program printed.
    fn run(&mut self) -> Result<Vec<u8>>;

    /// Sets standard input.
    fn feed(&mut self, input: &[u8]) -> Result<&mut Self>;
}

impl Run for Command {
    fn run(&mut self) -> Result<Vec<u8>> {
        let program = self.get_program().to_owned();
        stdout_of(self.output().with_context(|| format!("cannot run {}", program.display()))?)
    }

    fn feed(&mut self, input: &[u8]) -> Result<&mut Self> {
        // Unlike a pipe, a file cannot fill up while the program's output waits to be read.
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(self.stdin(file))
    }
}

pub(crate) fn stdout_of(output: Output) -> Result<Vec<u8>> {
    ensure!(
        output.status.success(),
        "{}\n{}{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(output.stdout)
}
