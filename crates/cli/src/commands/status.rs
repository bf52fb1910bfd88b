//! `status`.

use std::time::Duration;

use clap::Args;

use provision_doctor::status::ClusterStatus;
use provision_engine::workflow::health::status;
use provision_plan::safety::Health;
use provision_plan::state::{count, list, span};

use crate::context::Context;
use crate::flags::{Fleet, duration};
use crate::render::{bytes, share};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Status {
    /// Wait this long for the cluster to be healthy; without a time, 5m
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "5m", value_parser = duration)]
    wait: Option<Duration>,
    /// Hash the keys however large the database is, and read the files of members that are down
    #[arg(long)]
    thorough: bool,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Status) -> Outcome {
    let cluster = context.load()?;
    let document =
        status(context, &cluster, flags.wait.unwrap_or_default(), flags.thorough).await?;
    let healthy = document.members.iter().filter(|member| member.healthy).count();
    let members = count(document.members.len(), "member");
    let is_backed_up = document.backup.as_ref().is_none_or(|backup| backup.ok);
    let stopped = if is_backed_up { "" } else { "; a backup has stopped" };
    context.summarize(&format!("{}; {healthy} of {members} ok{stopped}", document.health));
    context.show(&document, || text(&document, cluster.backup.is_some(), is_backed_up));
    Ok(Answer::of(document.health == Health::Healthy && is_backed_up))
}

fn text(document: &ClusterStatus, has_schedule: bool, is_backed_up: bool) -> Text {
    let tone = match document.health {
        Health::Healthy => Tone::Good,
        Health::Down => Tone::Bad,
        Health::Degraded | Health::Absent | Health::Unknown => Tone::Warning,
    };
    let rows = document.members.iter().map(|member| {
        let cells = [
            member.role.map(Into::into),
            member.version.map(|version| version.to_string()),
            member.db_size.map(bytes),
            member.db_size.zip(member.quota).map(|(size, quota)| share(size, quota)),
            member.raft_index.map(|index| index.to_string()),
            member
                .certificate_expiry
                .as_ref()
                .and_then(|time| Some(time.split_once('T')?.0.to_owned())),
        ];
        let zone = (!document.zones.is_empty()).then(|| member.zone.clone());
        let state = (if member.healthy { Tone::Good } else { Tone::Bad }, member.state.to_owned());
        let cells = cells
            .into_iter()
            .chain(zone)
            .map(|cell| (Tone::Plain, cell.unwrap_or_else(|| "-".into())));
        [(Tone::Strong, member.name.clone()), state].into_iter().chain(cells).collect()
    });
    let mut text = Text::new();
    text.line([
        (Tone::Strong, format!("{} is ", document.cluster)),
        (tone, document.health.to_string()),
        (Tone::Bad, if is_backed_up { "" } else { ", and a backup has stopped" }.into()),
    ])
    .blank();
    let mut headings =
        vec!["MEMBER", "STATE", "ROLE", "VERSION", "DB SIZE", "QUOTA", "RAFT INDEX", "CERT UNTIL"];
    headings.extend(document.zones.first().map(|_| "ZONE"));
    text.table(&headings, rows.collect());
    let advice = match document.health {
        Health::Healthy if is_backed_up => None,
        Health::Absent => Some("`apply` builds it; `apply --adopt` manages one that runs already"),
        _ => Some("`doctor` names the cause"),
    };
    let backup = document.backup.iter().flat_map(|backup| {
        let scheduled = has_schedule.then(|| match backup.newest_age_seconds {
            Some(age) => format!("the newest scheduled snapshot is {} old", span(age)),
            None => "there is no scheduled snapshot yet".to_owned(),
        });
        let stored = backup.store_age_seconds.filter(|_| backup.ok).map(|age| {
            let changes = backup
                .follower_age_seconds
                .map(|age| format!(", and it has every change up to {} ago", span(age)));
            format!(
                "the newest snapshot in the store is {} old{}",
                span(age),
                changes.unwrap_or_default()
            )
        });
        scheduled.into_iter().chain(stored)
    });
    let zones = |spare| {
        list(document.zones.iter().filter(|zone| zone.can_lose == spare).map(|zone| &zone.name))
    };
    let zones = match (zones(true), zones(false)) {
        _ if !matches!(document.health, Health::Healthy | Health::Degraded) => None,
        (Some(spare), None) => Some(format!("right now it can lose any one zone: {spare}")),
        (Some(spare), Some(vital)) => Some(format!(
            "right now it can lose one zone of these: {spare}; it cannot lose {vital}"
        )),
        (None, vital) => vital.map(|_| "right now it cannot lose any zone".into()),
    };
    let backup = Vec::from_iter(zones.into_iter().chain(backup));
    let depth =
        document.compared_by.filter(|depth| *depth != "hash" && document.health == Health::Healthy);
    let depth = depth.map(|_| "the members' keys were not hashed; `doctor` and --thorough do that");
    let remarks = backup
        .iter()
        .chain(&document.problems)
        .chain(&document.unfinished)
        .map(String::as_str)
        .chain(depth)
        .chain((!document.managed).then_some(
            "something else manages it; `plan --adopt` shows what taking it over would change",
        ))
        .chain(advice);
    for (index, remark) in remarks.enumerate() {
        if index == 0 {
            text.blank();
        }
        text.paragraph(0, Tone::Faint, "- ", remark);
    }
    text
}
