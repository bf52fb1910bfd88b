//! `etcdctl`. It keeps no run log, as its arguments may be secrets.

use std::io;
use std::io::{Read, Write};

use clap::Args;
use provision_engine::workflow::etcdctl::Remote;
use provision_engine::{Event, Failure};
use provision_inventory::{Cluster, Member};
use tokio::sync::mpsc;

use crate::context::Context;
use crate::flags::Format;
use crate::outcome::delivered;
use crate::{Answer, Outcome};

const CHUNK: usize = 128 << 10;

#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  etcdctl-provision etcdctl -- endpoint status -w table
  etcdctl-provision etcdctl -- put /app/config < config.json
  etcdctl-provision etcdctl --member etcd2 -- get /app/ --prefix --consistency=s

etcdctl runs as root on a member's host, so a file or a command in ARGS is one on that host. \
The exit code is etcdctl's own.")]
pub struct Etcdctl {
    /// Run on this member, and talk to no other [default: any that serves, and talk to all]
    #[arg(long)]
    member: Option<String>,
    /// etcdctl's own arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

pub async fn run(context: &Context, flags: &Etcdctl) -> Outcome {
    if context.format != Format::Text {
        let hint = "add `-w json` to etcdctl's own arguments";
        return Err(Failure::bad_input("--format does not reach etcdctl", hint));
    }
    let cluster = context.load()?;
    let only = flags.member.as_deref().map(|name| member(&cluster, name)).transpose()?;
    let events = context.terminal.events();
    let remote = Remote::connect(&cluster, only, context.terminal.prompter(), &events).await?;
    if flags.arguments.windows(2).any(|words| words == ["snapshot", "save"]) {
        events(Event::Note(&format!(
            "this takes --member and writes on the host of {}; `backup --out FILE` saves here",
            remote.member().name
        )));
    }

    // The pipe in between tells a failure of our stdout from one of the connection.
    let (writer, mut reader) = tokio::io::duplex(CHUNK);
    let mut stdout = tokio::io::stdout();
    let running = async { Ok(remote.run(&flags.arguments, stdin(), writer).await) };
    let outcome = tokio::try_join!(running, tokio::io::copy(&mut reader, &mut stdout));
    remote.close().await;
    let ended = match outcome {
        Ok((ended, _)) => ended?,
        Err(cause) => return delivered(Err(cause)),
    };
    // There is nowhere left to report that stderr is closed.
    let _ = io::stderr().write_all(ended.stderr.as_bytes());
    match ended.status {
        0 => Ok(Answer::Yes),
        status => std::process::exit(status),
    }
}

fn member<'a>(cluster: &'a Cluster, name: &str) -> Result<&'a Member, Failure> {
    cluster.member(name).ok_or_else(|| {
        let names: Vec<_> = cluster.members.iter().map(|member| member.name.as_str()).collect();
        let hint = format!("use one of {}", names.join(", "));
        Failure::bad_input(format!("the cluster has no member {name}"), hint)
    })
}

/// On a thread of its own, as the runtime would wait for a blocked read before it shuts down.
fn stdin() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
            if sender.blocking_send(buffer.iter().take(count).copied().collect()).is_err() {
                break;
            }
        }
    });
    receiver
}
