//! Steps that start and stop a member.

use std::time::{Duration, Instant};

use provision_inventory::HostPath;
use provision_plan::action::{Entry, FirstStart, Readdress, Switch};
use provision_plan::flags::Storage;
use provision_plan::ids::sha256;
use provision_plan::layout;
use provision_plan::observed::{Pulses, Report, live};
use provision_plan::quorum::{Disruption, Permit};
use provision_spec::Line;

use super::Task;
use super::gates::Look;
use super::resources::files_of;
use crate::failure::Failure;
use crate::script::Script;

/// Where no quorum exists to serve with, a member has come back if it lasts this long.
const SURVIVAL: Duration = Duration::from_secs(2);

impl Task<'_> {
    pub(super) async fn start(
        self,
        switch: Option<&Switch>,
        first: Option<&FirstStart>,
    ) -> Result<(), Failure> {
        let mut script = self.script();
        // It may have come up by itself since it was seen, and then it may have a vote to lose.
        let has_run = first.is_none();
        if has_run && self.node()?.pulse(self.cluster()).await?.is_running() {
            return match switch {
                Some(_) => self.restart(switch, None).await,
                None => Ok(()),
            };
        }
        let joins = first.is_some_and(|it| matches!(it.entry, Entry::Join { .. }));
        if joins && self.cluster().etcd.version.minor_line() == Line::V3_7 {
            self.spare_the_joining_member().await?;
        }
        if let Some(switch) = switch {
            self.switch(script.call("stop_member", &[]), switch);
        }
        match first {
            None => self.start_on_data(&mut script, switch),
            Some(FirstStart { storage, entry }) => {
                script.call(
                    "first_start",
                    &[&storage.data_dir, &storage.wal, &self.first_flags(entry).await?],
                );
            }
        }
        match self.change(&script).await {
            Err(failure) if failure.code == "host-command" => {
                let journal =
                    self.unwell(String::new(), std::slice::from_ref(&self.node()?.id)).await;
                Err(failure.with_evidence(journal.evidence))
            }
            result => result,
        }
    }

    fn start_on_data(self, script: &mut Script, switch: Option<&Switch>) {
        let moved = switch.and_then(|switch| Some(&switch.relocate.as_ref()?.1));
        let storage = moved.or(self.seen().and_then(|host| Some(&host.data.as_ref()?.storage)));
        let folders = storage.into_iter().flat_map(Storage::folders);
        script.call("mark had-wal", &[]).call_with("start_member", folders);
    }

    async fn first_flags(self, entry: &Entry) -> Result<String, Failure> {
        let (members, rest) = match entry {
            Entry::Found(founding) => {
                let founders = founding.founders.iter().map(|(name, url)| format!("{name}={url}"));
                (founders.collect(), format!("new\n--initial-cluster-token={}", founding.token))
            }
            // etcd wants the member list exactly as it stands, and of the names only its own.
            Entry::Join { name, peer_url } => {
                let members = self
                    .agreed_members(|list| {
                        list.iter().any(|it| it.peer_url.as_ref() == Some(peer_url))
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
        if switch.is_some_and(|it| it.upgrade == Some(Line::V3_7)) {
            self.spare_the_restarting_member().await?;
        }
        let mut gate = self.run.gate.lock().await;
        let (permit, before) = self.permit(&mut gate, Disruption::Stop(id.clone())).await?;
        // With one or two members the list can only be changed while this one still votes.
        if let Some(Readdress { id, to, .. }) = readdress {
            self.readdress(*id, to).await?;
        }
        // A script of its own, so that the copies are whole whenever a rollback needs them.
        if let Some(switch) = switch {
            let mut script = self.script();
            self.keep_for_rollback(&mut script, switch);
            self.change(&script).await?;
        }
        let mut script = self.stopping(&permit, &before, "").await;
        if let Some(switch) = switch {
            self.switch(&mut script, switch);
        }
        self.start_on_data(&mut script, switch);

        let had_quorum = live(before.values()).is_some();
        let Err(failure) = self.bring_back(&script, had_quorum).await else {
            self.run.restarted.lock().await.insert(id.clone());
            return Ok(());
        };
        match switch.filter(|_| failure.code != "ssh-lost") {
            Some(switch) => Err(self.roll_back(failure, switch, readdress, &before).await),
            None => Err(failure),
        }
    }

    pub(super) async fn bring_back(self, script: &Script, had_quorum: bool) -> Result<(), Failure> {
        let member = std::slice::from_ref(&self.node()?.id);
        self.change(script).await?;
        if had_quorum {
            return self.await_serving(member).await;
        }
        let began = Instant::now();
        self.wait(member, async |now| {
            let lasted = began.elapsed() > SURVIVAL || live(now.values()).is_some();
            Ok(if lasted {
                Look::Done(())
            } else {
                Look::Waiting("it is starting".into(), Vec::new())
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
        before: &Pulses,
    ) -> Failure {
        let told = |outcome: &str, hint: &str| Failure {
            message: format!("{}; {outcome}", failure.message),
            hint: hint.to_owned(),
            ..failure.clone()
        };
        let others = before.iter().filter(|(id, _)| Some(*id) != self.step.member.as_ref());
        let mut lines = others.filter_map(|(_, pulse)| Some(pulse.report()?.version?.minor_line()));
        if switch.upgrade.is_some_and(|line| lines.all(|other| other == line)) {
            let outcome = "as the last member to upgrade it is past the point of no return, and stays as it is";
            return told(outcome, "remove the cause and apply again");
        }

        self.progress("putting its old configuration back");
        let mut script = self.script();
        script.call("stop_member", &[]);
        let moved_back =
            switch.relocate.as_ref().map(|(from, to)| moves(to, from)).unwrap_or_default();
        for (from, to) in &moved_back {
            script.call("copy_data_back", &[from, to, &switch.generation]);
        }
        self.restore_from_rollback(&mut script, switch);
        script.call("reload_units", &[]);
        for (from, _) in &moved_back {
            script.call("remove_tree", &[from]);
        }
        script.call("start_member", &[]);

        let back = async {
            self.bring_back(&script, live(before.values()).is_some()).await?;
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
                &format!("nor did its old configuration bring it back: {second}"),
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
        self.cluster().config_dir().join("rollback").join(&sha256(path.as_str()))
    }

    pub(super) fn switch(self, script: &mut Script, switch: &Switch) {
        let cluster = self.cluster();
        let moves = switch.relocate.as_ref().map(|(from, to)| moves(from, to)).unwrap_or_default();
        for (from, to) in &moves {
            script.call("copy_data", &[from, to]);
        }
        switch.changes.iter().for_each(|change| script.apply(cluster, change));
        script.call(
            "put_link",
            &[&layout::current(cluster), &format!("generations/{}", switch.generation)],
        );
        script.reload_units_if_changed();
        for (from, _) in &moves {
            script.call("remove_tree", &[from]);
        }
        if let Some((from, to)) =
            switch.relocate.as_ref().filter(|(from, to)| from.data_dir != to.data_dir)
        {
            script.call("carry_over", &[&from.data_dir, &to.data_dir]);
        }
    }

    /// A leader that is stopped together with its peers spends seven seconds on handing over to
    /// one of them, so it lets them go first.
    pub(super) async fn halt(self) -> Result<(), Failure> {
        let (node, began) = (self.node()?, Instant::now());
        let leads = self.seen().and_then(|host| host.pulse.report()).is_some_and(Report::is_leader);
        for other in self.run.session.nodes.values().filter(|other| leads && other.id != node.id) {
            while began.elapsed() < SURVIVAL * 2 && other.pulse(self.cluster()).await?.is_running()
            {
                tokio::time::sleep(super::POLL).await;
            }
        }
        self.change(self.script().call("halt_member", &[])).await
    }

    pub(super) async fn hold(self) -> Result<(), Failure> {
        let mut gate = self.run.gate.lock().await;
        let (permit, now) =
            self.permit(&mut gate, Disruption::Stop(self.node()?.id.clone())).await?;
        self.change(&self.stopping(&permit, &now, "mark hold").await).await
    }

    pub(super) async fn set_aside(self, places: &[Storage]) -> Result<(), Failure> {
        let node = self.node()?;
        let mut gate = self.run.gate.lock().await;
        let (permit, now) = self.permit(&mut gate, Disruption::Stop(node.id.clone())).await?;
        let mut script = self.stopping(&permit, &now, "").await;
        for storage in places {
            script.call_with("set_aside", storage.folders());
        }
        for aside in node.change(script.call("unmark had-wal", &[])).await?.lines() {
            self.note(&format!("what {} had is kept in {aside}", node.id));
        }
        Ok(())
    }

    /// The only way to a script that stops a running member: hands over its leadership, and
    /// returns a script that runs `first` and then stops it.
    async fn stopping(self, permit: &Permit<'_>, now: &Pulses, first: &'static str) -> Script {
        self.hand_over(permit, now).await;
        let mut script = self.script();
        script.call(first, &[]).call("stop_member", &[]);
        script
    }
}

/// The folders that differ between two places for a member's data.
fn moves(from: &Storage, to: &Storage) -> Vec<(HostPath, HostPath)> {
    let pairs = [(from.snap(), to.snap()), (from.wal.clone(), to.wal.clone())];
    pairs.into_iter().filter(|(from, to)| from != to).collect()
}
