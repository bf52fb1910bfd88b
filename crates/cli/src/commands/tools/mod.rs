//! Commands that serve other programs, and people at a shell.

mod download;
mod etcdctl;
mod export;
mod manual;

use std::io::{self, Write};

use clap::Subcommand;
use provision_engine::Failure;

use crate::context::Context;
use crate::{Answer, Outcome};

#[derive(Debug, Subcommand)]
pub enum Tools {
    /// Print what a shell, Kubernetes, Patroni or Prometheus needs to use the cluster
    #[command(subcommand)]
    Export(export::Export),
    /// Run etcdctl on a member, with endpoints and certificates set
    Etcdctl(etcdctl::Etcdctl),
    /// Gather verified etcd releases into a folder, for a site without internet access
    Download(download::Download),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the man page, or write one for each command
    Man(manual::Man),
}

pub async fn run(context: &Context, command: &Tools) -> Outcome {
    match command {
        Tools::Export(export) => export::run(context, export),
        Tools::Etcdctl(flags) => etcdctl::run(context, flags).await,
        Tools::Download(flags) => download::run(context, flags).await,
        Tools::Completions(flags) => manual::completions(flags),
        Tools::Man(flags) => manual::man(context, flags),
    }
}

/// For output that is the command's whole work, so that a full disk is a failure.
fn deliver(bytes: &[u8]) -> Outcome {
    let mut stdout = io::stdout().lock();
    delivered(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader that has gone away has had all it wanted.
fn delivered(written: io::Result<()>) -> Outcome {
    match written {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::local("write to", "stdout".as_ref(), &cause))
        }
        _ => Ok(Answer::Yes),
    }
}
