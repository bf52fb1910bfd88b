//! `apply`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use provision_engine::workflow::change::Request;
use provision_engine::workflow::metrics::Metrics;
use provision_engine::workflow::watch::watch;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::{Changing, Fleet, duration};
use crate::outcome::Answer;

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
    /// How often --watch checks the cluster
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, requires = "watch")]
    pub interval: Duration,
    /// Serve Prometheus metrics at this address while watching, such as 127.0.0.1:9379
    #[arg(long, value_name = "ADDRESS", requires = "watch")]
    metrics: Option<SocketAddr>,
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
            let metrics = Metrics::serve(flags.metrics, &context.load()?.name).await?;
            watch(
                context,
                &options,
                flags.interval,
                || context.load(),
                context.event_log(|_| true),
                &metrics,
            )
            .await;
            Ok(Answer::Yes)
        }
        None => context.fulfil(Request::Operation(Operation::Apply), options).await,
    }
}
