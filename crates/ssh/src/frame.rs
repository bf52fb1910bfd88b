//! The wire format of `runner.sh`.

use memchr::memmem;

use crate::RunError;

pub(crate) const HEARTBEAT: &[u8] = b"\n";
pub(crate) const END_OF_INPUT: &[u8] = b"0\n";

/// What a script left behind. A script killed by a signal has the status 128 plus its number.
#[derive(Clone, PartialEq, Eq)]
pub struct Output {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Scripts read private keys, so only the size of stdout is shown.
impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Output")
            .field("status", &self.status)
            .field("stdout", &format_args!("{} bytes", self.stdout.len()))
            .field("stderr", &self.stderr)
            .finish()
    }
}

/// Makes one POSIX shell word of any text.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A word that no host prints by chance.
pub(crate) fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

pub(crate) struct Frame {
    pub id: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Run,
    Stream,
    Input(InputPace),
}

/// How readily a script takes its input.
#[derive(Debug, Clone, Copy)]
pub enum InputPace {
    /// It may leave its input waiting for any time.
    Uneven,
    /// It reads at once, which costs the host a third as much. If it makes no progress for 15
    /// seconds, the session ends as if the controller were gone.
    Steady,
}

impl Frame {
    /// With `lock`, the runner first opens that file as descriptor 9.
    pub fn script(mode: Mode, script: &str, lock: Option<&str>) -> Result<Self, RunError> {
        if script.contains('\0') {
            return Err(RunError::Unsendable("a script that has a NUL character"));
        }
        let lock = lock.unwrap_or_default();
        if lock.contains(char::is_control) || lock.trim() != lock {
            return Err(RunError::Unsendable(
                "a lock path with a control character or outer space",
            ));
        }
        let mode = match mode {
            Mode::Run => "run",
            Mode::Stream => "stream",
            Mode::Input(InputPace::Uneven) => "feed",
            Mode::Input(InputPace::Steady) => "pour",
        };
        let id = random_id();
        // The shell strips final newlines, which would spoil its check of the size.
        let end = "\n\n#";
        let size = script.len() + end.len();
        Ok(Self { bytes: format!("{mode} {id} {size} {lock}\n{script}{end}").into_bytes(), id })
    }

    pub fn unlock() -> Self {
        let id = random_id();
        Self { bytes: format!("unlock {id}\n").into_bytes(), id }
    }
}

/// What goes before `size` bytes of input.
pub(crate) fn chunk_header(size: u64) -> Vec<u8> {
    format!("{size}\n").into_bytes()
}

/// Takes one reply apart as its bytes arrive.
pub(crate) struct Reply {
    id: String,
    marker: memmem::Finder<'static>,
    part: Part,
    pending: Vec<u8>,
    report: Vec<u8>,
}

#[derive(PartialEq)]
enum Part {
    Noise,
    Stdout,
    Report,
    Done,
}

impl Reply {
    pub fn new(id: String) -> Self {
        let marker = memmem::Finder::new(&format!("<{id}>")).into_owned();
        Self { id, marker, part: Part::Noise, pending: Vec::new(), report: Vec::new() }
    }

    /// Returns what is now known to be stdout.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(bytes);
        let marker = self.marker.needle();
        let mut stdout = Vec::new();
        loop {
            let found = self.marker.find(&self.pending);
            // Only what could be the start of a marker is held back, so a line is never delayed.
            let end = found.unwrap_or_else(|| {
                let mut starts = (1..marker.len()).rev().filter_map(|size| marker.get(..size));
                let held = starts.find(|start| self.pending.ends_with(start));
                self.pending.len() - held.map_or(0, <[u8]>::len)
            });
            let rest = self.pending.split_off(end);
            let mut settled = std::mem::replace(&mut self.pending, rest);
            let next = match self.part {
                Part::Noise => Part::Stdout,
                Part::Stdout => {
                    stdout = settled;
                    Part::Report
                }
                Part::Report => {
                    self.report.append(&mut settled);
                    Part::Done
                }
                Part::Done => Part::Done,
            };
            if found.is_none() {
                return stdout;
            }
            self.pending.drain(..marker.len());
            self.part = next;
        }
    }

    /// The status and stderr, once the reply is whole.
    pub fn finished(&self) -> Option<Output> {
        if self.part != Part::Done {
            return None;
        }
        let report = String::from_utf8_lossy(&self.report);
        let parsed = report.split_once(&format!("[{}:", self.id)).and_then(|(before, rest)| {
            let (status, after) = rest.split_once(']')?;
            Some((status.parse().ok()?, format!("{before}{after}")))
        });
        // The status is missing only if the shell that would report it was killed.
        let (status, stderr) = parsed.unwrap_or_else(|| (128 + 9, report.into_owned()));
        Some(Output { status, stdout: Vec::new(), stderr })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_reads_the_same_however_it_is_cut() {
        let wire = b"noise<i<id>out<i\0<<id>err[id:7]late<id>more";
        for size in 1..=wire.len() {
            let mut reply = Reply::new("id".into());
            assert!(reply.finished().is_none());
            let stdout: Vec<u8> = wire.chunks(size).flat_map(|chunk| reply.push(chunk)).collect();
            let output = reply.finished().unwrap();
            assert_eq!(stdout, b"out<i\0<");
            assert_eq!((output.status, output.stderr.as_str()), (7, "errlate"));
        }
    }
}
