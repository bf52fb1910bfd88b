//! `status`.

use std::time::{Duration, Instant};

use clap::Args;
use indicatif::HumanDuration;
use provision_doctor::scheduled::newest_age;
use provision_engine::Session;
use provision_engine::observe::cluster::observe_again;
use provision_engine::observe::diagnose::find_idle_links;
use provision_engine::observe::scheduled::scheduled_backups;
use provision_plan::safety::health::{Health, assess};
use provision_plan::state::observed::Sight;
use provision_plan::state::timestamp;
use provision_plan::state::words::count;
use provision_spec::Version;
use serde::Serialize;

use crate::context::Context;
use crate::flags::{Fleet, Planning, duration};
use crate::render::bytes;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Status {
    /// Wait this long for the cluster to be healthy
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "5m", value_parser = duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    pub fleet: Fleet,
}

#[derive(Debug, Serialize)]
struct Document {
    cluster: String,
    health: Health,
    members: Vec<Member>,
    problems: Vec<String>,
    /// What a killed run has left half done.
    unfinished: Option<String>,
    /// Only where the inventory schedules snapshots.
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<Backup>,
}

#[derive(Debug, Serialize)]
struct Backup {
    newest_age_seconds: Option<i64>,
}

#[derive(Debug, Serialize)]
struct Member {
    name: String,
    healthy: bool,
    /// `leader`, `follower` or `learner`, of a member that answers.
    role: Option<&'static str>,
    version: Option<Version>,
    /// `ok`, `unwell`, `stopped`, `held`, `absent` or `unreachable`.
    state: &'static str,
    db_size: Option<u64>,
    raft_index: Option<u64>,
    certificate_expiry: Option<String>,
}

pub async fn run(context: &Context, flags: &Status) -> Outcome {
    let deadline = Instant::now() + flags.wait.unwrap_or_default();
    let mut session = context.look(&context.load()?, &Planning::default()).await?;
    let mut document = describe(&session).await;
    while document.health != Health::Healthy && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(250)).await;
        observe_again(&mut session).await?;
        document = describe(&session).await;
    }
    session.close().await;
    let healthy = document.members.iter().filter(|member| member.healthy).count();
    let members = count(document.members.len(), "member");
    context.summarize(&format!("{}; {healthy} of {members} ok", document.health));
    context.show(&document, || text(&document));
    Ok(Answer::of(document.health == Health::Healthy))
}

async fn describe(session: &Session) -> Document {
    let seen = session.seen();
    let (health, problems) = assess(seen);
    // etcd works around a link that is down one way, until the next failure.
    let (idle, scheduled) = tokio::join!(find_idle_links(session), scheduled_backups(session));
    let backup = session
        .cluster()
        .backup
        .as_ref()
        .map(|_| Backup { newest_age_seconds: newest_age(&scheduled) });
    let health = if idle.is_empty() { health } else { Health::Degraded };
    let members = seen.hosts.iter().map(|(id, sight)| {
        let (host, pulse) = (sight.host(), sight.host().map(|host| &host.pulse));
        let report = pulse.and_then(|pulse| pulse.report());
        let healthy = report.is_some() && problems.iter().all(|it| it.member.as_ref() != Some(id));
        Member {
            name: id.to_string(),
            healthy,
            role: report.map(|report| match () {
                () if report.learner => "learner",
                () if report.is_leader() => "leader",
                () => "follower",
            }),
            version: host.and_then(|host| host.version()),
            state: match host {
                None => "unreachable",
                Some(_) if healthy => "ok",
                Some(host) if host.pulse.is_running() => "unwell",
                Some(host) if host.held => "held",
                Some(host) if host.record.is_none() => "absent",
                Some(_) => "stopped",
            },
            db_size: report.map(|report| report.db_size),
            raft_index: report.map(|report| report.raft_index),
            certificate_expiry: host
                .and_then(|it| it.certificates.as_ref()?.expiry())
                .map(timestamp::rfc3339),
        }
    });
    let problems = problems.iter().map(|problem| {
        let Some((id, sight)) = problem.member.as_ref().and_then(|id| seen.hosts.get_key_value(id))
        else {
            return problem.to_string();
        };
        match sight {
            Sight::Unseen(why) => format!("{problem}: {}", why.message),
            Sight::Seen(host) if host.data.unread().is_some() => {
                format!("{problem}: {}", host.data.unread().unwrap_or_default())
            }
            Sight::Seen(host) if host.held => format!("{id} is held; `start {id}` brings it back"),
            Sight::Seen(host) => match host.certificates.as_ref().and_then(|all| all.expiry()) {
                Some(end) if end <= host.clock => {
                    format!("{id}'s certificates have expired; `apply` renews them")
                }
                _ if host.had_wal && host.data.is_absent() => format!("{id} has lost its data"),
                _ => problem.to_string(),
            },
        }
    });
    let idle = idle.iter().map(|(from, to)| format!("{from} has no connection to {to}"));
    let problems = problems.chain(idle);
    let unfinished = seen.record().and_then(|record| record.intent.as_ref()).map(|intent| {
        let (what, command) = intent.describe();
        format!("{what} has not finished; unless it is still running, run `{command}`")
    });
    let (members, problems) = (members.collect(), problems.collect());
    Document {
        cluster: session.cluster().name.to_string(),
        health,
        members,
        problems,
        unfinished,
        backup,
    }
}

fn text(document: &Document) -> Text {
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
            member.raft_index.map(|index| index.to_string()),
            member
                .certificate_expiry
                .as_ref()
                .and_then(|time| Some(time.split_once('T')?.0.to_owned())),
        ];
        let state = (if member.healthy { Tone::Good } else { Tone::Bad }, member.state.to_owned());
        let cells = cells.map(|cell| (Tone::Plain, cell.unwrap_or_else(|| "-".into())));
        [(Tone::Strong, member.name.clone()), state].into_iter().chain(cells).collect()
    });
    let mut text = Text::new();
    text.line([
        (Tone::Strong, format!("{} is ", document.cluster)),
        (tone, document.health.to_string()),
    ])
    .blank();
    text.table(
        &["MEMBER", "STATE", "ROLE", "VERSION", "DB SIZE", "RAFT INDEX", "CERT EXPIRY"],
        rows.collect(),
    );
    let advice = match document.health {
        Health::Healthy => None,
        Health::Absent => {
            Some("`apply` builds it; `apply --adopt` takes over one that runs already")
        }
        _ => Some("`doctor` names the cause"),
    };
    let backup = document.backup.as_ref().map(|backup| match backup.newest_age_seconds {
        Some(age) => format!(
            "the newest scheduled snapshot is {} old",
            HumanDuration(Duration::from_secs(age.unsigned_abs()))
        ),
        None => "there is no scheduled snapshot yet".to_owned(),
    });
    let remarks = backup
        .iter()
        .chain(&document.problems)
        .chain(&document.unfinished)
        .map(String::as_str)
        .chain(advice);
    for (index, remark) in remarks.enumerate() {
        if index == 0 {
            text.blank();
        }
        text.paragraph(0, Tone::Faint, "- ", remark);
    }
    text
}
