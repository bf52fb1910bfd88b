//! The steps of a restore, a recovery and a rehearsal.

use provision_etcd::SnapshotInfo;
use provision_etcd::database::Database;
use provision_inventory::HostPath;
use provision_plan::state::{Code, HostId, Storage};
use provision_plan::step::{PutBack, Swap, Unpack};
use provision_spec::{Tool, Version};

use super::Task;
use super::upload::Upload;

use crate::controller::snapshot_file::SnapshotFile;
use crate::service::control::Stop;
use crate::session::Script;

use crate::{Failure, Measurement};

impl<'a> Task<'a> {
    pub(super) fn open_scratch(self, script: &mut Script, on: &HostId, dir: &HostPath) {
        script.include(include_str!("rebuild.sh"));
        let host = self.run.session.seen.seen().find(|(id, _)| *id == on);
        script.set("arch", host.map_or("", |(_, host)| host.arch.name()));
        script.call("open_scratch", &[dir]);
    }

    fn database(self) -> Result<&'a SnapshotFile, Failure> {
        self.run.snapshot.get().ok_or_else(|| {
            Failure::failed(
                Code::BadSnapshot,
                "there is no database to restore",
                "run the same command again",
            )
        })
    }

    /// The calls that restore the database on their input into the scratch folder.
    fn restoring(
        self,
        dir: &HostPath,
        version: Version,
        mut flags: Vec<String>,
    ) -> Result<Script, Failure> {
        let database = &self.database()?.database;
        let tool =
            if Tool::of(version).contains(&Tool::Etcdutl) { Tool::Etcdutl } else { Tool::Etcdctl };
        let tool = self.cluster().install_dir().join(&version.to_string()).join(tool.name());
        flags.extend(database.seal.is_none().then(|| "--skip-hash-check".to_owned()));
        let mut script = Script::default();
        self.open_scratch(&mut script, &self.node()?.id, dir);
        let SnapshotInfo { sha256, size } = &database.file;
        match &database.seal {
            Some(seal) => {
                script.call("receive_sealed \"$scratch/snapshot\"", &[sha256, size, seal])
            }
            None => script.call("receive \"$scratch/snapshot\"", &[sha256, size]),
        };
        script.call_with("restore_into_scratch", [tool.to_string()].into_iter().chain(flags));
        Ok(script)
    }

    async fn send_database(self, script: &Script) -> Result<(), Failure> {
        let SnapshotFile { path, database: Database { file, .. }, .. } = self.database()?;
        self.upload(Upload::snapshot(path, &file.sha256, file.size), script).await
    }

    pub(super) async fn unpack(
        self,
        Unpack { name, storage, rebuild }: &Unpack,
    ) -> Result<(), Failure> {
        let founders = &rebuild.founding.founders;
        let all: Vec<_> = founders.iter().map(|(name, url)| format!("{name}={url}")).collect();
        let mut flags = vec![
            format!("--name={name}"),
            format!("--initial-cluster={}", all.join(",")),
            format!("--initial-cluster-token={}", rebuild.founding.token),
        ];
        flags.extend(founders.get(name).map(|url| format!("--initial-advertise-peer-urls={url}")));
        if let Some(target) = rebuild.revision {
            let database = &self.database()?.database;
            // A recovery learns its database's revision only after it has chosen the target.
            let target = target.max(database.revision.saturating_add(1));
            flags.extend([
                format!("--bump-revision={}", target - database.last_write),
                "--mark-compacted".into(),
            ]);
        }
        let mut script = self.restoring(&storage.data_dir, self.cluster().etcd.version, flags)?;
        self.send_database(script.call_with("keep_unpacked", places(storage, &rebuild.staging())))
            .await
    }

    pub(super) async fn swap(
        self,
        Swap { storage, old, staging, switch, .. }: &Swap,
    ) -> Result<(), Failure> {
        let node = self.node()?;
        let swapped = self.stop(Stop::Plain, |service| {
            let script = &mut *service.script;
            script.include(include_str!("rebuild.sh"));
            if let Some(old) = old {
                // What is where the new data goes is for the swap, which knows a rerun when it sees one.
                let wal = old.separate_wal().filter(|wal| **wal != storage.wal).cloned();
                let member = (old.data_dir != storage.data_dir).then(|| old.member());
                script.call_with("set_aside", wal.into_iter().chain(member));
            }
            script.call_with("swap_in", places(storage, staging));
            for dir in old.iter().flat_map(Storage::dirs) {
                script.call("carry_over", &[&dir, &storage.data_dir, &storage.wal_dir()]);
            }
            if let Some(switch) = switch {
                self.switch(script, switch);
            }
            script.call("mark_new_data", &[]).call("unmark hold", &[]);
            service.enable();
        });
        let raft_index = self.seen().and_then(|host| Some(host.status.report()?.raft_index));
        for aside in swapped.await?.lines().filter(|line| line.contains(".aside-")) {
            let name = aside.rsplit('/').next().unwrap_or_default();
            let dir = if name.starts_with("member") {
                storage.data_dir.clone()
            } else {
                storage.wal_dir()
            };
            let path = dir.join(name).to_string();
            self.run.measure(Measurement::SetAside {
                member: node.id.to_string(),
                path,
                raft_index,
            });
        }
        Ok(())
    }

    pub(super) async fn undo_swap(
        self,
        PutBack { storage, staging, swapped, held, was_empty }: &PutBack,
    ) -> Result<(), Failure> {
        let mut script = self.script();
        script.include(include_str!("rebuild.sh"));
        script.call_with("drop_unpacked", storage.dirs());
        if let Some(staging) = staging {
            if *swapped {
                script.call(
                    "set_aside",
                    &[&storage.separate_wal().unwrap_or(&storage.member()), &storage.member()],
                );
            }
            script
                .call("put_back", &[staging, &storage.member(), &storage.wal, &storage.wal_dir()]);
            if *was_empty {
                script.call("unmark had-wal", &[]);
            }
            if *held {
                script.call("mark hold", &[]);
            }
            if self.seen().is_some_and(|host| host.current.is_some()) {
                self.service(&mut script).enable();
            }
        }
        let node = self.node()?;
        for aside in node.change(&script).await?.lines().filter(|line| line.contains(".aside-")) {
            self.note(&format!("the new data of {} is kept in {aside}", node.id));
        }
        Ok(())
    }

    pub(super) async fn rehearse(self, dir: &HostPath) -> Result<(), Failure> {
        let id = &self.node()?.id;
        let version =
            self.seen().and_then(|host| host.version()).unwrap_or(self.cluster().etcd.version);
        let began = std::time::Instant::now();
        self.send_database(self.restoring(dir, version, Vec::new())?.call("run_scratch_etcd", &[]))
            .await?;
        let (Database { revision, keys, .. }, took_ms) =
            (self.database()?.database.clone(), began.elapsed().as_millis());
        self.run.measure(Measurement::Rehearsal {
            member: id.to_string(),
            revision,
            keys,
            took_ms,
        });
        Ok(())
    }
}

fn places(storage: &Storage, staging: &str) -> impl Iterator<Item = String> {
    [storage.data_dir.to_string(), staging.to_owned()]
        .into_iter()
        .chain(storage.separate_wal().map(ToString::to_string))
}
