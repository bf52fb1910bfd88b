//! `restore`.

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use provision_engine::controller::snapshot_file::{Source, Target};
use provision_engine::workflow::change::Request;
use provision_engine::workflow::keys::{KeysRequest, Mode};
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::{Changing, moment};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("point").required(true)), after_help = "\
Examples:
  etcdctl-provision restore latest
  etcdctl-provision restore --at '1h ago' --prefix /registry/configmaps/shop/")]
pub struct Restore {
    /// A snapshot: a file, - for stdin, MEMBER:PATH, or latest for the newest state in the store
    #[arg(value_name = "SNAPSHOT", group = "point")]
    snapshot: Option<String>,
    /// The state at this time, from the store: 2027-01-31T09:30:00Z, or '1h ago'
    #[arg(long, value_name = "TIME", value_parser = moment, group = "point")]
    at: Option<i64>,
    /// The state at this revision, from the store; with --prefix, also from the cluster's history
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(1..), group = "point")]
    revision: Option<i64>,
    /// Only bring back the missing keys under this prefix, into the running cluster
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), conflicts_with = "abandon")]
    prefix: Option<String>,
    /// With --prefix, also put back the values that have changed
    #[arg(long, requires = "prefix")]
    overwrite: bool,
    /// With --prefix, also put back changed values, and delete the keys that the backup lacks
    #[arg(long, requires = "prefix")]
    exact: bool,
    /// The snapshot is a copy of a member's snap/db, and so has no hash to check
    #[arg(long, conflicts_with_all = ["at", "revision", "abandon"])]
    bare_db: bool,
    /// Take back a restore or recovery that has not finished
    #[arg(long, group = "point")]
    abandon: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Restore) -> Outcome {
    let target = flags.at.map(Target::Time).or(flags.revision.map(Target::Revision));
    let named = flags.snapshot.as_ref().map(|name| Source::named(name, flags.bare_db));
    let mode = match (flags.exact, flags.overwrite) {
        (true, _) => Mode::Exact,
        (false, true) => Mode::Overwrite,
        (false, false) => Mode::Missing,
    };
    let request = match (named.or(target.map(Source::Store)), flags.prefix.clone()) {
        (Some(source), Some(prefix)) => Request::Keys(KeysRequest { prefix, source, mode }),
        (Some(source), None) => Request::WithSnapshot { source, operation: Operation::Restore },
        (None, _) => Request::Operation(Operation::Abandon),
    };
    context.fulfil(request, context.options(&flags.changing)).await
}
