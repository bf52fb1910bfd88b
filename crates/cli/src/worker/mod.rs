//! Runs the commands that may be given a stranger's files in a process of their own, within limits.
//!
//! MiniJinja's fuel counts instructions, and one instruction can take any time, memory or stack, as
//! can its compiler. Rust cannot recover from a failed allocation or an overflowed stack. So the
//! bound is on the whole process, where it also covers YAML, planning and diffs.
//!
//! The worker sends all that it would print, and which file it is at, as lines of JSON on its
//! stderr. Its parent prints only after the end, so that a slow reader does not use up the time.

mod transcript;

use std::path::PathBuf;
use std::process::Stdio;
use std::{env, io, process, slice};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use provision_engine::Failure;
use provision_files::Mebibytes;
use provision_inventory::activity;
use provision_plan::state::Code;

use crate::commands::import::Import;
use crate::commands::{Arguments, Command};
use crate::outcome::Exit;
use crate::terminal::Terminal;
use crate::terminal::relay::{Message, WORKER, is_in_worker, send, stderr_is_terminal};
use transcript::Transcript;

/// By the clock, as a link to a device or a pipe can block a read without using the processor.
const SECONDS: u32 = 4;
const MEMORY: Mebibytes = Mebibytes(192);
const STACK: Mebibytes = Mebibytes(8);
const OUTPUT: Mebibytes = Mebibytes(32);

/// The user's way to lift the limits, for files that they trust.
const NO_LIMITS: &str = "ETCDCTL_PROVISION_NO_LIMITS";

/// The files that the command starts from, if it is to be left to a worker.
pub fn inputs(arguments: &Arguments) -> Option<&[PathBuf]> {
    if is_in_worker() || env::var_os(NO_LIMITS).is_some_and(|value| value == "1") {
        return None;
    }
    match &arguments.command {
        Command::Validate(_) => Some(&arguments.file),
        Command::Plan(plan) if plan.offline => Some(&arguments.file),
        Command::Import(Import::Import(flags)) => flags.source.as_ref().map(slice::from_ref),
        _ => None,
    }
}

/// The kernel enforces the limits, so the worker ends in time even if its parent is killed.
pub fn limit_this_process() -> Result<(), Failure> {
    let lower = |resource, limit: Mebibytes| {
        getrlimit(resource)
            .and_then(|(soft, hard)| setrlimit(resource, soft.min(limit.bytes() as _), hard))
            .map_err(|cause| cannot_run(&cause.into()))
    };
    lower(Resource::RLIMIT_CORE, Mebibytes(0))?;
    // macOS refuses a limit below the address space that every process starts with.
    if cfg!(target_os = "linux") {
        lower(Resource::RLIMIT_DATA, MEMORY)?;
        lower(Resource::RLIMIT_STACK, STACK)?;
    }
    nix::unistd::alarm::set(SECONDS);
    activity::observe(|activity| send(&Message::Activity(activity)));
    Ok(())
}

/// Has a worker run the command line of this process.
pub fn run(terminal: &Terminal, inputs: &[PathBuf]) -> Result<Exit, Failure> {
    let transcript = supervise().map_err(|cause| cannot_run(&cause))?;
    let exit = transcript.exit().ok_or_else(|| transcript.failure(inputs))?;
    for message in &transcript.output {
        match message {
            Message::Print(text) => terminal.print_raw(text),
            Message::Tell(text) => terminal.tell(text),
            Message::Activity(_) => {}
        }
    }
    Ok(exit)
}

fn supervise() -> io::Result<Transcript> {
    let (messages, stderr) = io::pipe()?;
    let worker = process::Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(WORKER, stderr_is_terminal().to_string())
        // A thread's stack counts as memory, and a large machine would start hundreds.
        .env("TOKIO_WORKER_THREADS", "1")
        .env("RUST_BACKTRACE", "0")
        .stderr(Stdio::from(stderr))
        .spawn()?;
    Transcript::record(worker, messages)
}

fn cannot_run(cause: &io::Error) -> Failure {
    let message = format!("cannot run the command in a process with limits: {cause}");
    Failure::failed(Code::Worker, message, format!("if you trust the files, set {NO_LIMITS}=1"))
}
