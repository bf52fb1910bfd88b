//! The visit of `maintain` to one host, with the members of every cluster that it carries.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use itertools::Itertools;
use provision_plan::state::{Code, Job, Reboot, Stage};
use provision_plan::step::Visit;

use super::Task;
use crate::Failure;
use crate::observe::maintenance::MAINTENANCE_SCRIPT;
use crate::service::control::Stop;
use crate::session::{BOOT_POLL, Script, Session};

/// Cutting a package upgrade short does more harm than waiting. A dead host is noticed long before.
const JOB_DEADLINE: Duration = Duration::from_secs(24 * 60 * 60);

impl<'a> Task<'a> {
    pub(super) async fn maintain(self, visit: &Visit) -> Result<(), Failure> {
        let tasks = self.with_companions();
        // No member is stopped until every cluster can spare its own.
        for task in tasks.iter().skip(1) {
            let want = task.disruption(task.step.member.as_ref())?;
            let asked = task.ask_gate(&mut *task.run.gate.lock().await, &want).await;
            asked.map_err(|failure| task.of_its_cluster(self, failure))?;
        }
        self.stop(Stop::Maintain, |_| ()).await?;
        let worked = async {
            for task in tasks.iter().skip(1) {
                let stopped = task.stop(Stop::Maintain, |_| ()).await;
                stopped.map_err(|failure| task.of_its_cluster(self, failure))?;
            }
            self.work(visit, &tasks).await
        };
        let worked = worked.await.map_err(Failure::after_changes);
        if !self.node()?.ssh().is_alive() {
            let hint = "its member stays held; when the host is back, run the same command again";
            return worked
                .and(self.node()?.succeeded(Err(provision_ssh::RunError::Lost)).map(drop))
                .map_err(|failure| Failure { hint: hint.into(), ..failure });
        }
        self.progress("starting its member");
        let returns = tasks.iter().map(async |task| {
            task.bring_back().await.map_err(|failure| task.of_its_cluster(self, failure))
        });
        match (worked, try_join_all(returns).await) {
            (Ok(()), Ok(_)) => {
                tasks.iter().skip(1).for_each(|task| task.note_done());
                self.change(self.job_script(visit, &tasks).call("note_progress finished", &[]))
                    .await
            }
            (Err(failure), Ok(_)) => {
                Err(Failure { message: format!("{failure}; its member serves again"), ..failure })
            }
            (Ok(()), Err(failure)) => Err(failure),
            (Err(first), Err(second)) => Err(Failure {
                message: format!("{first}; then {second}"),
                evidence: [first.evidence, second.evidence].concat(),
                ..second
            }),
        }
    }

    /// This task, and those of the other clusters' plans that are on the same machine.
    fn with_companions(self) -> Vec<Self> {
        let all = self.run.companions.iter();
        let all = all.flat_map(|run| run.plan.steps.iter().map(move |step| Task { run, step }));
        let machine = |task: &Self| task.seen().map(|host| &host.machine);
        [self].into_iter().chain(all.filter(|other| machine(other) == machine(&self))).collect()
    }

    fn of_its_cluster(self, leading: Self, failure: Failure) -> Failure {
        match self.cluster().name == leading.cluster().name {
            true => failure,
            false => {
                Failure { message: format!("in {}, {failure}", self.cluster().name), ..failure }
            }
        }
    }

    fn job_script(self, visit: &Visit, tasks: &[Self]) -> Script {
        let mut script = script(self.run.session, &visit.digest);
        script.set("scope", if visit.for_all { "all" } else { "named" });
        script.set("configs", tasks.iter().map(|task| task.cluster().config_dir()).join(" "));
        script
    }

    async fn work(self, visit: &Visit, tasks: &[Self]) -> Result<(), Failure> {
        let (node, Job { command, reboot }) = (self.node()?, &visit.left);
        let test = match reboot {
            Reboot::Never => "false",
            Reboot::IfNeeded => "asks_for_reboot",
            Reboot::Always => "true",
        };
        self.progress("running the command");
        let mut script = self.job_script(visit, tasks);
        script.call("do_job", &[&command.as_deref().unwrap_or_default(), &test]);
        let output = node.succeeded(node.ssh().run(script.text(), JOB_DEADLINE).await)?.stdout;
        let output = String::from_utf8_lossy(&output);
        let mut lines = output.lines();
        let outcome = lines.next().unwrap_or_default();
        match outcome.split_once(' ') {
            Some(("ran", _)) => Ok(()),
            Some(("reboot", boot)) => self.reboot(boot, visit, tasks).await,
            _ => {
                let log = self.cluster().config_dir().join("maintain.log");
                let hint = format!(
                    "all its output is in {log} there; fix the cause and run the same command again, which skips the hosts that are done"
                );
                let message = format!("the command ended with {outcome}");
                Err(Failure::failed(Code::HostCommand, message, hint)
                    .with_evidence(lines.map(Into::into)))
            }
        }
    }

    async fn reboot(self, boot: &str, visit: &Visit, tasks: &[Self]) -> Result<(), Failure> {
        self.progress("rebooting");
        match self.change(self.job_script(visit, tasks).call("reboot_host", &[])).await {
            Err(failure) if self.node()?.ssh().is_alive() => return Err(failure),
            _ => {}
        }
        for task in tasks {
            task.node()?.ssh().close().await;
        }
        let began = Instant::now();
        for task in tasks {
            while let Some(wanting) = task.log_in_after(boot).await? {
                let waited = began.elapsed();
                if waited > self.run.settings.boot_timeout {
                    let message = format!("after {} s, {wanting}", waited.as_secs());
                    return Err(Failure::failed(Code::SshLost, message, "look at its console"));
                }
                self.progress(&format!("waiting for it to boot: {wanting}"));
                tokio::time::sleep(BOOT_POLL).await;
            }
        }
        Ok(())
    }

    /// Connects and takes the lock again, once the host has another boot ID. Says why not, until then.
    async fn log_in_after(self, boot: &str) -> Result<Option<String>, Failure> {
        let (session, node) = (self.run.session, self.node()?);
        match session.log_in_again(node).await? {
            Err(why) if why.stage == Stage::HostKey => {
                return Err(Failure::failed(Code::SshUnreachable, why.message, why.hint));
            }
            Err(why) => return Ok(Some(why.message)),
            Ok(()) => {}
        }
        let mut question = Script::reading(self.cluster(), &[MAINTENANCE_SCRIPT]);
        question.call("see_boot", &[]);
        let answer =
            session.ask(&[(node, question)]).await.and_then(|mut all| all.pop().transpose());
        let wanting = match answer.as_ref().map(|facts| facts.as_ref()?.one("boot")) {
            Ok(Some([now])) if now != boot => return Ok(None),
            Ok(_) => "the host has not rebooted".into(),
            Err(failure) => failure.message.clone(),
        };
        node.ssh().close().await;
        Ok(Some(wanting))
    }

    async fn bring_back(self) -> Result<(), Failure> {
        let (id, mut script) = (&self.node()?.id, self.script());
        self.start_on_data(&mut self.service(script.call("unmark hold", &[])), None);
        self.change(&script).await?;
        self.await_serving(std::slice::from_ref(id)).await?;
        self.run.restarted.lock().await.insert(id.clone());
        Ok(())
    }
}

fn script(session: &Session, digest: &str) -> Script {
    let mut script = super::script(&session.cluster);
    script.include(include_str!("maintain.sh"));
    script.set("digest", digest);
    script
}

/// Ends a run that has got through, so that the same job starts afresh the next time.
pub(crate) async fn forget_progress(session: &Session, job: &Job) -> Vec<Failure> {
    let mut script = script(session, &job.digest());
    script.call("forget_progress", &[]);
    let all = futures::future::join_all(session.nodes.values().map(|node| node.change(&script)));
    all.await.into_iter().filter_map(Result::err).collect()
}
