//! Steps that take a member from the installation that has run it so far.

use std::time::Instant;

use provision_plan::safety::unhealthy_reason;
use provision_plan::state::{Code, Storage, layout, live, sha256};
use provision_plan::step::{Adopt, ExistingCertificates};

use super::Task;
use super::data::moves;
use super::resources::former_owner_and_mode;
use super::wait::Poll;
use crate::Failure;
use crate::observe::existing::certificates::server_name;
use crate::observe::existing::{Sought, inspect};
use crate::service::control::Stop;
use crate::session::Script;

impl<'a> Task<'a> {
    fn adoption_script(self) -> Script {
        let mut script = self.script();
        script.set("kept", layout::existing_files(self.cluster()));
        script.include(include_str!("adopt.sh"));
        script
    }

    /// The keys are copied on the host, from one file to another.
    pub(super) async fn copy_certificates(
        self,
        inheritance: &ExistingCertificates,
    ) -> Result<(), Failure> {
        let ExistingCertificates { wanted, server, peer } = inheritance;
        let mut script = self.adoption_script();
        let shared = format!("root:{}", wanted.group);
        let pairs = [
            ("server", server, shared.as_str(), "640"),
            ("peer", peer, shared.as_str(), "640"),
            ("root", peer, "root:root", "600"),
        ];
        for (name, files, owner, mode) in pairs {
            let (cert, key) = (format!("{name}.pem"), format!("{name}-key.pem"));
            script.call("copy_certificate", &[&cert, &files.cert]);
            script.call("protect_certificates root:root 644", &[&cert]);
            script.call("copy_certificate", &[&key, &files.key]);
            script.call("protect_certificates", &[&owner, &mode, &key]);
        }
        let old = self.seen().and_then(|host| host.existing_service()?.pki.as_ref());
        let names: String = wanted.names.iter().map(|name| format!("{name}\n")).collect();
        let name = server_name(old.and_then(|pki| pki.server.leaf.as_ref().ok()));
        for (file, text) in [("names", names), ("server-name", name)] {
            script.call("put_certificate", &[&file, &sha256(&text), &text]);
            script.call("protect_certificates root:root 644", &[&file]);
        }
        self.change(script.call("switch_certificates", &[&wanted.path])).await
    }

    pub(super) async fn adopt(self, adopt: &Adopt) -> Result<(), Failure> {
        let Adopt { existing_files, switch, .. } = adopt;
        let id = &self.node()?.id;
        let mut script = self.adoption_script();
        if !self.sees_existing_service() {
            script.call_with("exit_if_kept", &existing_files.files);
        }
        self.keep_for_rollback(&mut script, switch);
        script.call_with("keep_existing_files", &existing_files.files);
        self.change(&script).await?;
        self.clear_the_way(switch.relocate.as_ref()).await?;

        let unit = self.unit_file();
        let stopped =
            self.stop_with_permit(self.node()?, self.adoption_script(), Stop::Retire, |service| {
                for timer in &existing_files.timers {
                    service.script.call("retire", &[&timer.name]);
                }
                service.script.call_with("rm -f --", &existing_files.files);
                service.script.call("remove_if_no_drop_ins", &[&format!("{unit}.d")]);
                if let Some(container) = &existing_files.container {
                    // After a power cut, a manifest that came back would start on no data.
                    service.script.call("sync", &[]);
                    service.stop_container(container, self.storage());
                }
                self.switch(service.script, switch);
                let storage = switch.relocate.as_ref().map(|(_, to)| to).or(self.storage());
                let folders = storage.into_iter().flat_map(Storage::folders);
                service.script.call_with("give_data etcd:etcd", folders);
                service.start([]);
            });
        let (before, started) = stopped.await?;
        let had_quorum = live(before.values()).is_some();
        match self.await_return(started, had_quorum).await {
            Ok(()) => {
                self.run.restarted.lock().await.insert(id.clone());
                self.change(self.script().call("mark had-wal", &[])).await
            }
            Err(failure) if failure.is_unseen_host() => Err(failure),
            Err(failure) => Err(self.put_back(failure, adopt, had_quorum).await),
        }
    }

    fn unit_file(self) -> provision_inventory::HostPath {
        layout::unit_file(self.cluster(), &layout::unit_name(self.cluster()))
    }

    /// Whether the old unit ran the member when the plan was made.
    fn sees_existing_service(self) -> bool {
        self.seen().is_some_and(|host| host.existing_service().is_some())
    }

    /// Where the data was when the plan was made.
    fn storage(self) -> Option<&'a Storage> {
        Some(&self.seen()?.data.present()?.storage)
    }

    /// Has the old unit run the member again, and returns `failure` with how that went.
    async fn put_back(self, failure: Failure, adopt: &Adopt, had_quorum: bool) -> Failure {
        let Adopt { existing_files, moves: relocation, switch } = adopt;
        let old = match existing_files.container {
            Some(_) => "in its old container",
            None => "under its old unit",
        };
        self.progress(&format!("putting it back {old}"));
        let (moves, storage) =
            (moves(relocation.as_ref()), existing_files.moves_from.as_ref().or(self.storage()));
        let stopped = self.stop_to_roll_back(self.adoption_script(), Stop::Retire, |service| {
            let script = &mut *service.script;
            for folder in &moves {
                script.call("move_back_if_switched", &[&folder.to, &folder.from, &folder.from_dir]);
            }
            self.restore_from_rollback(script, switch);
            script.call("rm -f --", &[&self.unit_file(), &layout::current(self.cluster())]);
            for folder in &moves {
                script.call("drop_new_copy", &[&folder.to, &folder.to_dir]);
            }
            // The kubelet starts a pod as soon as its manifest is back.
            for storage in storage.iter() {
                let [member, wal] = storage.folders();
                script.call("give_data", &[&existing_files.runs_as, &member, &wal]);
            }
            for (path, had) in &existing_files.folders {
                let (owner, mode) = former_owner_and_mode(had);
                script.call("put_directory", &[path, &owner, &mode]);
            }
            script.call_with("restore_existing_files", &existing_files.files);
            script.call("reload_units", &[]);

            for timer in &existing_files.timers {
                if timer.enabled {
                    script.call("set_enabled", &[&timer.name, &"enable"]);
                }
                if timer.active {
                    script.call("systemctl start --", &[&timer.name]);
                }
            }
            if existing_files.enabled {
                service.enable();
            }
            service.start_existing(existing_files.container.as_ref());
        });
        let (outcome, hint) = match stopped.await {
            Err(risk) => (format!("it stays under the new unit: {risk}"), risk.hint),
            Ok(started) => match self.await_existing_service(started, had_quorum).await {
                Ok(()) => (
                    format!("it is back {old}"),
                    "remove that cause, and run `apply --adopt` again".to_owned(),
                ),
                Err(second) => {
                    (format!("it did not come back {old} either: {second}"), second.hint)
                }
            },
        };
        let message = format!("{}; {outcome}", failure.message);
        Failure { code: Code::AdoptionFailed, message, hint, ..failure }
    }

    async fn await_existing_service(
        self,
        started: Result<String, Failure>,
        had_quorum: bool,
    ) -> Result<(), Failure> {
        started?;
        let (node, session) = (self.node()?, self.run.session);
        let member = std::slice::from_ref(&node.id);
        // A run that continues another has never seen it, and does not know how to call it.
        if !self.sees_existing_service() {
            let cluster = &session.cluster;
            let peer_url = cluster.member(&node.id.0).map(|member| cluster.peer_url(member));
            let sought = Sought {
                service: cluster.etcd.service.as_str(),
                peer_url: peer_url.as_ref(),
                known: None,
            };
            let deadline = Instant::now() + self.patience();
            while inspect(node, sought, Some(&session.keys)).await?.existing_service().is_none()
                && Instant::now() < deadline
            {
                tokio::time::sleep(super::POLL).await;
            }
        }
        self.wait(member, async |now| {
            Ok(match unhealthy_reason(now.get(&node.id)).filter(|_| had_quorum) {
                Some(why) => Poll::Waiting(format!("{} {why}", node.id), member.to_vec()),
                None => Poll::Done(()),
            })
        })
        .await?;
        let mut script = self.script();
        self.delete_data(&mut script)?;
        self.change(&script).await
    }
}
