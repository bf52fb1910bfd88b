//! `apply`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use provision_engine::workflow::change::Request;
use provision_engine::workflow::watch::watch;
use provision_plan::planners::Operation;
use provision_plan::state::timestamp::rfc3339;

use crate::Outcome;
use crate::context::Context;
use crate::flags::{Changing, Fleet, Format, duration};
use crate::outcome::Answer;
pub(crate) use crate::terminal::text::{Text, Tone};

#[derive(Debug, Args)]
pub struct Apply {
    #[command(flatten)]
    pub changing: Changing,
    /// Run exactly the steps that plan --out saved, with their consents; a folder for several clusters
    #[arg(long, value_name = "FILE", conflicts_with_all = ["watch", "give_up", "former"])]
    pub plan: Option<PathBuf>,
    /// Adopt the etcd that something else has installed, one member at a time
    #[arg(long, conflicts_with_all = ["plan", "watch", "give_up", "former"])]
    adopt: bool,
    /// Keep healing the cluster, as far as that needs no consent
    #[arg(long, conflicts_with_all = ["dry_run", "yes", "allow"])]
    pub watch: bool,
    /// How often --watch looks
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, requires = "watch")]
    pub interval: Duration,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Apply) -> Outcome {
    let mut options = context.options(&flags.changing);
    options.overrides.adopt = flags.adopt;
    match &flags.plan {
        Some(file) => {
            let saved = provision_engine::workflow::saved::read(&context.plan_file(file))?;
            context.fulfil(Request::Saved(Box::new(saved)), options).await
        }
        None if flags.watch => {
            context.load()?;
            watch(context, &options, flags.interval, || context.load(), watch_log(context)).await;
            Ok(Answer::Yes)
        }
        None => context.fulfil(Request::Operation(Operation::Apply), options).await,
    }
}

/// One line for each event; a state that lasts is one event.
fn watch_log(context: &Context) -> impl FnMut(&str, &str) {
    let mut last_line = String::new();
    move |event, message| {
        let line = format!("{event}: {}", message.replace('\n', "; "));
        if std::mem::replace(&mut last_line, line.clone()) == line {
            return;
        }
        let time = rfc3339(provision_engine::clock::now());
        if context.format == Format::Json {
            let entry =
                serde_json::json!({"format": 1, "time": time, "event": event, "message": message});
            return context.terminal.print_raw(&format!("{entry}\n"));
        }
        context.terminal.print(Text::new().line([(Tone::Faint, time + " "), (Tone::Plain, line)]));
    }
}
