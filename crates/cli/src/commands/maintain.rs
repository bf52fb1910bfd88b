//! `maintain`.

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use provision_engine::workflow::change::Request;
use provision_engine::workflow::maintain::conclude;
use provision_engine::workflow::operator::Options;
use provision_inventory::Cluster;
use provision_plan::planners::maintain;
use provision_plan::state::{Job, Reboot};

use crate::context::Context;
use crate::flags::{Booting, Changing, Fleet};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("job").required(true).multiple(true)), after_help = "\
Examples:
  etcdctl-provision maintain --run 'apt-get update && apt-get -y upgrade' --reboot-if-needed
  etcdctl-provision maintain --reboot etcd2")]
pub struct Maintain {
    /// Only these members' hosts
    #[arg(value_name = "MEMBER")]
    members: Vec<String>,
    /// A shell command, to run as root while the member is down
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new(), group = "job")]
    run: Option<String>,
    /// Reboot each host, after the command if there is one
    #[arg(long, group = "job")]
    reboot: bool,
    /// Reboot only the hosts whose system asks for a reboot
    #[arg(long, group = "job", conflicts_with = "reboot")]
    reboot_if_needed: bool,
    #[command(flatten)]
    booting: Booting,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub fleet: Fleet,
}

impl Maintain {
    fn job(&self) -> Job {
        let reboot = match (self.reboot, self.reboot_if_needed) {
            (true, _) => Reboot::Always,
            (false, true) => Reboot::IfNeeded,
            (false, false) => Reboot::Never,
        };
        Job { command: self.run.clone(), reboot }
    }

    /// The first name that none of these clusters has.
    pub fn unknown_member(&self, clusters: &[Cluster]) -> Option<&String> {
        self.members
            .iter()
            .find(|name| clusters.iter().all(|cluster| cluster.member(name).is_none()))
    }

    /// After every cluster of the run has got through.
    pub async fn conclude(&self, contexts: impl Iterator<Item = &Context>) {
        let clusters =
            Vec::from_iter(contexts.filter_map(|context| Some((context, context.load().ok()?))));
        if let Some((first, _)) = clusters.first().filter(|_| !self.changing.dry_run) {
            conclude(&clusters, &self.job(), &self.members, &first.options(&self.changing)).await;
        }
    }
}

pub async fn run(context: &Context, flags: &Maintain) -> Outcome {
    let (cluster, mut members) = (context.load()?, flags.members.clone());
    let others = context.fleet().iter().filter(|other| other.name != cluster.name);
    let others = Vec::from_iter(others.cloned());
    members.retain(|name| context.fleet_name().is_none() || cluster.member(name).is_some());
    if members.is_empty() && !flags.members.is_empty() {
        context.summarize("it has no member of that name");
        return Ok(Answer::Yes);
    }
    let companions = others.iter().map(|other| other.name.to_string()).collect();
    let request =
        Request::Maintain(maintain::Maintain { job: flags.job(), members, companions }, others);
    let options =
        Options { boot_timeout: flags.booting.boot_timeout, ..context.options(&flags.changing) };
    let answer = context.fulfil(request, options).await?;
    if context.fleet_name().is_none() {
        flags.conclude([context].into_iter()).await;
    }
    Ok(answer)
}
