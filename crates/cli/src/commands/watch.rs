//! `apply --watch`: looks without the lock, and takes it only to heal.

use std::time::Duration;

use provision_engine::observe::cluster::{observe_again, settle};
use provision_engine::{Binaries, Failure, Session, clock};
use provision_inventory::Cluster;
use provision_plan::resources::trust::CertificateWish;
use provision_plan::state::digest::inventory_digest;
use provision_plan::state::record::Intent;
use provision_plan::state::timestamp;
use provision_plan::state::words::count;
use provision_plan::step::effects::Scope;
use provision_plan::step::plan::Plan;
use serde_json::json;

use super::apply::checked_plan;
use crate::context::Context;
use crate::flags::{Changing, Format};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome, change};

const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

enum Verdict {
    Converged,
    /// The event's name, and why this is not ours to fix.
    Leave(&'static str, String),
    Heal(Box<Plan>),
}

struct Watch<'a> {
    context: &'a Context,
    flags: &'a Changing,
    /// Kept between looks, so that each is not a login.
    session: Option<Session>,
    /// The digest of the last inventory of ours that the hosts were seen to have.
    applied: Option<String>,
    last_line: String,
}

pub async fn run(context: &Context, flags: &Changing, interval: Duration) -> Outcome {
    context.load()?;
    let interval = interval.max(Duration::from_secs(1));
    let mut watch =
        Watch { context, flags, session: None, applied: None, last_line: String::new() };
    let mut pause = interval;
    while !context.interrupt.was_requested() {
        pause = match watch.round().await {
            Ok(()) => interval,
            Err(failure) => {
                let pause = pause.saturating_mul(2).min(LONGEST_PAUSE.max(interval));
                watch.log("failed", &format!("{failure}; next try in {} s", pause.as_secs()));
                pause
            }
        };
        if !context.interrupt.was_requested() {
            tokio::time::sleep(pause).await;
        }
    }
    Ok(Answer::Yes)
}

impl Watch<'_> {
    /// An error means that healing was tried and failed.
    async fn round(&mut self) -> Result<(), Failure> {
        let (cluster, verdict) = match self.look().await {
            Ok(looked) => looked,
            Err(failure) => {
                self.log("cannot-heal", &failure.message);
                return Ok(());
            }
        };
        if self.plan_of(verdict).is_none() {
            return Ok(());
        }
        let mut session =
            self.context.lock(&cluster, &self.flags.planning, self.flags.lock_timeout).await?;
        let result = self.heal(&mut session).await;
        session.close().await;
        result
    }

    async fn look(&mut self) -> Result<(Cluster, Verdict), Failure> {
        let cluster = self.context.load()?;
        let mut session = match self.session.take() {
            Some(mut session) if *session.cluster() == cluster => {
                observe_again(&mut session).await?;
                session
            }
            outdated => {
                if let Some(session) = outdated {
                    session.close().await;
                }
                self.context.look(&cluster, &self.flags.planning).await?
            }
        };
        let verdict = self.judge(&mut session).await;
        self.session = Some(session);
        Ok((cluster, verdict?))
    }

    /// Judges again under the lock, as what was seen may have been another run at work.
    async fn heal(&mut self, session: &mut Session) -> Result<(), Failure> {
        let verdict = self.judge(session).await?;
        let Some(plan) = self.plan_of(verdict) else { return Ok(()) };
        let on_members =
            plan.steps.iter().filter(|step| step.action.effects().scope != Scope::Record);
        let work: Vec<_> =
            on_members.map(|step| format!("{} ({})", step.id, step.reason)).collect();
        self.log("healing", &work.join(", "));
        let binaries =
            Binaries::for_plan(session.cluster(), &plan, &self.context.terminal.events()).await?;
        let ran = change::execute(self.context, session, &plan, &binaries, self.flags).await?;
        self.log("healed", &count(ran.len(), "step"));
        Ok(())
    }

    async fn judge(&mut self, session: &mut Session) -> Result<Verdict, Failure> {
        let founded = |record: &&provision_plan::state::record::Record| {
            record.cluster_id.is_some() && !matches!(record.intent, Some(Intent::Bootstrap(_)))
        };
        let Some(recorded) = session.seen().record().filter(founded).map(|it| it.inventory.clone())
        else {
            return Ok(Verdict::Leave(
                "no-cluster",
                "no cluster is in sight, and watching never founds one".into(),
            ));
        };
        // An edit to our own file is ours to apply, as long as nobody has come in between.
        if recorded == inventory_digest(session.cluster())? {
            self.applied = Some(recorded);
        } else if self.applied.as_ref() != Some(&recorded) {
            self.applied = None;
            return Ok(Verdict::Leave(
                "standing-down",
                "a different inventory has been applied".into(),
            ));
        }
        settle(session).await;
        let plan =
            checked_plan(session, &self.flags.planning.terms(), CertificateWish::Keep).await?;
        Ok(match (plan.consents().values().flatten().next(), &plan.blocked) {
            _ if plan.steps.is_empty() => Verdict::Converged,
            (Some(why), _) => Verdict::Leave("needs-consent", format!("{why}; run `apply`")),
            (None, Some(refusal)) => Verdict::Leave("cannot-heal", refusal.to_string()),
            (None, None) => Verdict::Heal(Box::new(plan)),
        })
    }

    fn plan_of(&mut self, verdict: Verdict) -> Option<Box<Plan>> {
        match verdict {
            Verdict::Heal(plan) => return Some(plan),
            Verdict::Converged => self.log("converged", "nothing to do"),
            Verdict::Leave(event, why) => self.log(event, &why),
        }
        None
    }

    /// One line for each event; a state that lasts is one event.
    fn log(&mut self, event: &str, message: &str) {
        let line = format!("{event}: {}", message.replace('\n', "; "));
        if std::mem::replace(&mut self.last_line, line.clone()) == line {
            return;
        }
        let time = timestamp::rfc3339(clock::now());
        match self.context.format {
            Format::Json => {
                let entry = json!({"format": 1, "time": time, "event": event, "message": message});
                self.context.terminal.print_raw(&format!("{entry}\n"));
            }
            _ => self
                .context
                .terminal
                .print(Text::new().line([(Tone::Faint, time + " "), (Tone::Plain, line)])),
        }
    }
}
