//! What a command sees of the members' data.

use provision_plan::safety::history;
use provision_plan::state::{
    Agreement, Content, Damage, DamageKind, DatabaseFile, HostId, Inspection, LogEntry, LogTail,
    Statuses, Unusable, live,
};

use crate::{Log, Session, World};

impl World {
    fn log_of(&self, session: &Session, id: &HostId) -> Option<&Log> {
        let (_, host) = session.seen.seen().find(|(other, _)| *other == id)?;
        self.machines.get(*session.nodes.get(id)?)?.disk.logs.get(&host.data.present()?.storage.wal)
    }

    pub(crate) fn compare(&self, session: &Session, now: &Statuses) -> Agreement {
        let Some(live) = live(now.values()) else { return Agreement::default() };
        let serving = now.iter().filter(|(_, status)| status.serving().is_some());
        let contents = serving.filter_map(|(id, _)| {
            let logs = &self.machines.get(*session.nodes.get(id)?)?.disk.logs;
            let lost = logs.values().find(|log| log.cluster_id == live.cluster_id)?.lost_writes;
            let (behind, revision) = (
                usize::try_from(lost).ok()?,
                i64::try_from(live.raft_index.saturating_sub(lost)).ok()?,
            );
            Some((id.clone(), Content::Keys { behind, revision, count: None, hash: None }))
        });
        Agreement {
            contents: contents.collect(),
            voters: live.voters().count(),
            ..Agreement::default()
        }
    }

    pub(crate) fn examine(&self, session: &mut Session) {
        let statuses = session.seen.statuses();
        session.seen.agreement = self.compare(session, &statuses);
        for (id, machine) in
            session.nodes.iter().filter_map(|(id, node)| Some((id, self.machines.get(*node)?)))
        {
            let Some(log) = self.log_of(session, id) else { continue };
            // A member has last words only once it has been started.
            let keeps_exiting = machine.supervised && machine.process.is_none();
            let damage = log.damage.filter(|_| keeps_exiting);
            let damage =
                damage.map(|kind| Damage { kind, evidence: "panic".into(), needs_thorough: false });
            let listed =
                self.clusters.get(&log.cluster_id).into_iter().flat_map(|etcd| etcd.voters());
            let strangers =
                listed.filter(|voter| voter.name.is_empty() && live(statuses.values()).is_none());
            let inspection = Inspection {
                keeps_exiting,
                damage,
                strangers: strangers.cloned().collect(),
                is_alone: false,
            };
            session
                .seen
                .host_mut(id)
                .into_iter()
                .for_each(|host| host.inspection = inspection.clone());
        }
        let at_risk = history::at_risk(&session.seen);
        let reference = history::reference(&session.seen).filter(|_| !at_risk.is_empty());
        let logs = at_risk.into_iter().chain(reference);
        let logs =
            logs.filter_map(|(id, _)| Some((id.clone(), Ok(tail(self.log_of(session, id)?)))));
        session.seen.logs = logs.collect();
    }

    /// What `recover` reads from the hosts' files.
    pub fn read_files(&self, session: &mut Session) {
        for id in session.nodes.keys() {
            let Some(log) = self.log_of(session, id) else { continue };
            let revision = i64::try_from(log.index.saturating_sub(log.lost_writes)).ok();
            let database = match log.damage {
                Some(DamageKind::Database) => {
                    Err(Unusable::Damaged("its database is damaged".into()))
                }
                _ => Ok(DatabaseFile { applied: log.index, bytes: 0, revision }),
            };
            session.seen.logs.insert(id.clone(), Ok(tail(log)));
            session.seen.databases.insert(id.clone(), database);
        }
    }
}

/// Every entry is a write, and the logs of one cluster never part.
fn tail(log: &Log) -> LogTail {
    let entry = LogEntry { checksum: Some(0), is_write: true };
    let (last, entries) = (log.index, (1..=log.index).map(|index| (index, entry)).collect());
    LogTail { committed: last, last, last_sound: last, entries, ..LogTail::default() }
}
