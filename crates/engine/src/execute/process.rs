//! Steps that start and stop a member.

use std::fmt::Display;
use std::time::{Duration, Instant};

use provision_inventory::HostPath;
use provision_plan::state::{
    Code, DamageKind, Host, Report, Statuses, Storage, layout, live, sha256,
};
use provision_plan::step::{Admission, FirstStart, Readdress, Switch};
use provision_spec::Line;

use super::Task;
use super::data::moves;
use super::resources::files_of;
use super::wait::Poll;
use crate::Failure;
use crate::service::control::{Service, Stop};
use crate::service::status::read_status;
use crate::session::Script;

/// Where no quorum exists to serve with, a member has come back if it lasts this long.
const SURVIVAL: Duration = Duration::from_secs(2);

impl Task<'_> {
    pub(super) async fn start(
        self,
        switch: Option<&Switch>,
        first: Option<&FirstStart>,
    ) -> Result<(), Failure> {
        self.run.close_depot(Some(&self.node()?.id)).await?;
        let joins = first.is_some_and(|first| matches!(first.entry, Admission::Join { .. }));
        if joins && self.cluster().etcd.version.minor_line() == Line::V3_7 {
            self.spare_the_joining_member().await?;
        }
        let first = match first {
            Some(FirstStart { storage, entry }) => Some((storage, self.first_flags(entry).await?)),
            None => None,
        };
        self.clear_the_way(switch.and_then(|switch| switch.relocate.as_ref())).await?;
        let start = |service: &mut Service| {
            if let Some(switch) = switch {
                self.switch(service.script, switch);
            }
            match &first {
                Some((storage, flags)) => service.first_start(storage, flags),
                None => self.start_on_data(service, switch),
            }
        };
        let started = if switch.is_some() || first.is_some() {
            self.stop(Stop::Plain, start).await.map(drop)
        } else if !self.seen().is_some_and(|host| host.inspection.keeps_exiting)
            && read_status(self.node()?, self.cluster()).await?.is_running()
        {
            Ok(())
        } else {
            let mut script = self.script();
            start(&mut self.service(&mut script));
            self.change(&script).await
        };
        match started {
            Err(failure) if failure.code == Code::HostCommand => {
                let journal = self
                    .member_failure(String::new(), std::slice::from_ref(&self.node()?.id))
                    .await;
                Err(failure.with_evidence(journal.evidence))
            }
            result => result,
        }
    }

    pub(super) fn start_on_data(self, service: &mut Service, switch: Option<&Switch>) {
        let moved = switch.and_then(|switch| Some(&switch.relocate.as_ref()?.1));
        let storage = moved.or(self.seen().and_then(|host| Some(&host.data.present()?.storage)));
        let folders = storage.into_iter().flat_map(Storage::folders);
        service.script.call("mark had-wal", &[]);
        if self.seen().and_then(Host::damage_kind) == Some(DamageKind::Permissions) {
            service.script.call_with("mend_permissions", folders.clone());
        }
        service.start(folders);
    }

    async fn first_flags(self, entry: &Admission) -> Result<String, Failure> {
        let (members, rest) = match entry {
            Admission::Found(founding) => {
                let founders = founding.founders.iter().map(|(name, url)| format!("{name}={url}"));
                (founders.collect(), format!("new\n--initial-cluster-token={}", founding.token))
            }
            // etcd wants the member list exactly as it stands, and of the names only its own.
            Admission::Join { name, peer_url } => {
                let members = self
                    .agreed_members(|list| {
                        list.iter().any(|listed| listed.peer_url.as_ref() == Some(peer_url))
                    })
                    .await?;
                let named = members.iter().filter_map(|member| {
                    let url = member.peer_url.as_ref()?;
                    Some(if url == peer_url {
                        format!("{name}={url}")
                    } else {
                        format!("{}={url}", member.id)
                    })
                });
                (named.collect::<Vec<_>>(), "existing".to_owned())
            }
        };
        Ok(format!("--initial-cluster={}\n--initial-cluster-state={rest}\n", members.join(",")))
    }

    pub(super) async fn restart(
        self,
        switch: Option<&Switch>,
        readdress: Option<&Readdress>,
    ) -> Result<(), Failure> {
        let id = &self.node()?.id;
        match switch.and_then(|switch| switch.upgrade) {
            Some(Line::V3_6) => self.await_a_sound_member_list().await?,
            Some(Line::V3_7) => self.spare_the_restarting_member().await?,
            _ => {}
        }
        // A script of its own, so that the copies are whole whenever a rollback needs them.
        let mut script = self.script();
        if let Some(switch) = switch {
            self.keep_for_rollback(&mut script, switch);
        }
        // A policy may have come into force since the binary was installed.
        let generation = switch.map_or(layout::current(self.cluster()), |switch| {
            layout::generation(self.cluster(), &switch.generation)
        });
        self.prove(&mut script, &generation.join("bin/etcd"))?;
        self.change(&script).await?;
        self.clear_the_way(switch.and_then(|switch| switch.relocate.as_ref())).await?;
        // With one or two members the list can only be changed while this one still votes.
        if let Some(Readdress { id: member, to, .. }) = readdress {
            self.ask_gate(&mut *self.run.gate.lock().await, &self.disruption(Some(id))?).await?;
            self.readdress(*member, to).await?;
        }
        let stopped = self.stop_with_permit(self.node()?, self.script(), Stop::Plain, |service| {
            if let Some(switch) = switch {
                self.switch(service.script, switch);
            }
            self.start_on_data(service, switch);
        });
        let (before, started) = stopped.await.map_err(|refusal| match readdress {
            Some(_) => refusal.after_changes(),
            None => refusal,
        })?;

        let had_quorum = live(before.values()).is_some();
        let Err(failure) = self.await_return(started, had_quorum).await else {
            self.run.restarted.lock().await.insert(id.clone());
            // The copy of a playbook's file may be a secret that has just been replaced.
            if switch.is_some_and(|switch| !switch.changes.is_empty()) {
                self.change(self.script().call("remove_own", &[&self.rollback_folder()])).await?;
            }
            return Ok(());
        };
        match switch.filter(|_| !failure.is_unseen_host()) {
            Some(switch) => Err(self.roll_back(failure, switch, readdress, &before).await),
            None => Err(failure),
        }
    }

    /// `started` is how the script went that was to start it.
    pub(super) async fn await_return(
        self,
        started: Result<String, Failure>,
        had_quorum: bool,
    ) -> Result<(), Failure> {
        let member = std::slice::from_ref(&self.node()?.id);
        started?;
        if had_quorum {
            return self.await_serving(member).await;
        }
        let began = Instant::now();
        self.wait(member, async |now| {
            let lasted = began.elapsed() > SURVIVAL || live(now.values()).is_some();
            Ok(if lasted {
                Poll::Done(())
            } else {
                Poll::Waiting("it is starting".into(), Vec::new())
            })
        })
        .await
    }

    /// Puts the member back as it was, and returns `failure` with how that went.
    async fn roll_back(
        self,
        failure: Failure,
        switch: &Switch,
        readdress: Option<&Readdress>,
        before: &Statuses,
    ) -> Failure {
        let told = |outcome: &str, hint: &str| Failure {
            message: format!("{}; {outcome}", failure.message),
            hint: hint.to_owned(),
            ..failure.clone()
        };
        let others = before.iter().filter(|(id, _)| Some(*id) != self.step.member.as_ref());
        let mut lines =
            others.filter_map(|(_, status)| Some(status.report()?.version?.minor_line()));
        if switch.upgrade.is_some_and(|line| lines.all(|other| other == line)) {
            let outcome = "as the last member to upgrade it is past the point of no return, and stays as it is";
            return told(outcome, "remove the cause and apply again");
        }

        self.progress("putting its old configuration back");
        let moves = moves(switch.relocate.as_ref());
        let stopped = self.stop_to_roll_back(self.script(), Stop::Plain, |service| {
            for folder in &moves {
                let arguments: [&dyn Display; 4] =
                    [&folder.to, &folder.from, &folder.from_dir, &switch.generation];
                service.script.call("move_back", &arguments);
            }
            self.restore_from_rollback(service.script, switch);
            service.script.call("reload_units", &[]);
            for folder in &moves {
                service.script.call("leave_old_copy", &[&folder.to, &folder.to_dir]);
            }
            service.start([]);
        });
        let started = match stopped.await {
            Ok(started) => started,
            Err(risk) => {
                return told(&format!("it keeps its new configuration: {risk}"), &risk.hint);
            }
        };
        let back = async {
            let had_quorum = live(before.values()).is_some();
            self.await_return(started, had_quorum).await?;
            if had_quorum && !moves.is_empty() {
                let mut script = self.script();
                self.delete_data(&mut script)?;
                self.change(&script).await?;
            }
            match readdress {
                Some(Readdress { id, from: Some(url), .. }) => self.readdress(*id, url).await,
                _ => Ok(()),
            }
        };
        match back.await {
            Ok(()) => told(
                "it is back on its old configuration",
                "correct the inventory or the playbook, and apply again",
            ),
            Err(second) => told(
                &format!("it did not come back on its old configuration either: {second}"),
                &second.hint,
            ),
        }
    }

    pub(super) fn keep_for_rollback(self, script: &mut Script, switch: &Switch) {
        for path in self.switched_files(switch) {
            script.call("mirror", &[&path, &self.rollback_copy(&path)]);
        }
    }

    pub(super) fn restore_from_rollback(self, script: &mut Script, switch: &Switch) {
        for path in self.switched_files(switch) {
            script.call("mirror", &[&self.rollback_copy(&path), &path]);
        }
    }

    /// The link to the generation comes last, as it is what makes a rollback take effect.
    fn switched_files(self, switch: &Switch) -> Vec<HostPath> {
        let files = switch.changes.iter().flat_map(|change| files_of(self.cluster(), change));
        files.chain([layout::current(self.cluster())]).collect()
    }

    fn rollback_copy(self, path: &HostPath) -> HostPath {
        self.rollback_folder().join(&sha256(path.as_str()))
    }

    fn rollback_folder(self) -> HostPath {
        self.cluster().config_dir().join("rollback")
    }

    pub(super) fn switch(self, script: &mut Script, switch: &Switch) {
        let cluster = self.cluster();
        let moves = moves(switch.relocate.as_ref());
        for folder in &moves {
            script.call("copy_data", &[&folder.from, &folder.to]);
        }
        switch.changes.iter().for_each(|change| script.apply(cluster, change, &self.run.secrets));
        script.call(
            "put_link",
            &[&layout::current(cluster), &format!("generations/{}", switch.generation)],
        );
        script.reload_units_if_changed();
        for folder in &moves {
            script.call("leave_old_copy", &[&folder.from, &folder.from_dir]);
        }
    }

    /// A leader that is stopped together with its peers spends seven seconds on handing over to
    /// one of them, so it lets them go first.
    pub(super) async fn halt(self) -> Result<(), Failure> {
        let (node, began) = (self.node()?, Instant::now());
        let leads =
            self.seen().and_then(|host| host.status.report()).is_some_and(Report::is_leader);
        for other in self.run.session.nodes.values().filter(|other| leads && other.id != node.id) {
            while began.elapsed() < SURVIVAL * 2
                && read_status(other, self.cluster()).await?.is_running()
            {
                tokio::time::sleep(super::POLL).await;
            }
        }
        self.stop(Stop::Halt, |_| ()).await.map(drop)
    }

    pub(super) async fn hold(self) -> Result<(), Failure> {
        self.stop(Stop::Hold, |_| ()).await.map(drop)
    }

    pub(super) async fn set_aside(self, places: &[Storage]) -> Result<(), Failure> {
        let stopped = self.stop(Stop::Plain, |service| {
            for storage in places {
                service.script.call_with("set_aside", storage.folders());
            }
            service.script.call("unmark had-wal", &[]);
        });
        for aside in stopped.await?.lines() {
            self.note(&format!("the old data of {} is kept in {aside}", self.node()?.id));
        }
        Ok(())
    }
}
