//! Which survivor a recovery starts from, and what is lost with that choice.

use itertools::Itertools;

use crate::safety::PlanContext;
use crate::state::{
    ClusterId, DamageKind, DatabaseFile, Host, HostId, LogTail, Storage, Unusable, count,
};
use crate::step::{Refusal, Survivor};

pub(super) struct Choice<'a> {
    pub host: &'a HostId,
    /// The chosen one, then those that have all that it has.
    pub sources: Vec<Survivor>,
    /// The last log entry that is kept.
    pub reach: u64,
    pub database_bytes: u64,
    /// How far each survivor goes.
    pub ends: Vec<(HostId, u64)>,
    pub losses: Vec<String>,
    pub remarks: Vec<String>,
}

/// What a host has left of the cluster.
struct Remains<'a> {
    id: &'a HostId,
    storage: Storage,
    log: Result<&'a LogTail, Unusable>,
    database: Result<DatabaseFile, Unusable>,
    /// etcd has refused its log, for a fault that lies before the part that we read.
    fails_to_replay: bool,
}

/// One way to make a database of some remains.
#[derive(Clone, Copy)]
struct Candidate<'a, 'r> {
    of: &'r Remains<'a>,
    database: DatabaseFile,
    replays: bool,
    reach: u64,
}

/// The most up to date by raft's rule, among those that lack no write of another's.
pub(super) fn choose<'a>(
    context: &PlanContext<'a>,
    cluster: Option<ClusterId>,
    from: Option<&str>,
) -> Result<Choice<'a>, Refusal> {
    let all: Vec<_> =
        context.seen.seen().filter_map(|(id, host)| remains(context, cluster, id, host)).collect();
    let counts = |remains: &&Remains| from.is_none() && !context.overrides.gives_up(remains.id);
    for remains in all.iter().filter(counts) {
        if let (Err(Unusable::Unread(cause)), _) | (_, Err(Unusable::Unread(cause))) =
            (&remains.log, &remains.database)
        {
            return Err(Refusal::SurvivorUnread { host: remains.id.clone(), cause: cause.clone() });
        }
    }
    let mut candidates: Vec<_> = all.iter().flat_map(Remains::candidates).collect();
    candidates.sort_by_cached_key(|candidate| {
        let lost: usize = all.iter().map(|other| candidate.lacks(other)).sum();
        let term = candidate.of.log.as_ref().map_or(0, |log| log.last_term);
        (
            lost,
            std::cmp::Reverse((
                term,
                candidate.reach,
                candidate.replays,
                candidate.database.revision,
            )),
        )
    });
    let is_named = |candidate: &&Candidate| from.is_none_or(|name| candidate.of.id.0 == name);
    let Some(&best) = candidates.iter().find(is_named) else {
        return Err(nothing_to_choose(context, &all, from));
    };

    let losses = |of: &dyn Fn(&&Remains) -> bool| {
        all.iter().filter(of).filter_map(|other| best.loss(other)).collect_vec()
    };
    let is_only_one = all.iter().filter(counts).all(|other| other.id == best.of.id);
    if let unasked @ [_, ..] = losses(&counts).as_slice()
        && !is_only_one
    {
        return Err(Refusal::NoWholeSurvivor {
            losses: all.iter().filter_map(Remains::fault).chain(unasked.iter().cloned()).collect(),
            best: best.of.id.clone(),
        });
    }

    let is_as_good = |other: &&Candidate| {
        is_named(other)
            && all.iter().all(|remains| other.lacks(remains) <= best.lacks(remains))
            && (best.of.log.is_ok() || other.reach >= best.reach)
    };
    let next = candidates
        .iter()
        .filter(|other| !is_as_good(other))
        .find(|other| other.of.id != best.of.id);
    let way_out = match next {
        Some(next) => {
            let loss = next.loss(best.of).map(|loss| format!(", and {loss}")).unwrap_or_default();
            format!("`recover --from {}` takes the next best survivor{loss}", next.of.id)
        }
        None => format!(
            "`restore --bare-db {}:{}/db` takes its database alone, and `restore FILE` a snapshot",
            best.of.id,
            best.of.storage.snap()
        ),
    };
    let source = |candidate: &Candidate| Survivor {
        host: candidate.of.id.clone(),
        storage: candidate.of.storage.clone(),
        replays: candidate.replays,
        way_out: way_out.clone(),
    };
    let ends = all.iter().filter_map(|remains| {
        let applied = remains.database.as_ref().ok().map(|database| database.applied);
        Some((remains.id.clone(), remains.log.as_ref().ok().map(|log| log.last).max(applied)?))
    });
    Ok(Choice {
        host: best.of.id,
        sources: candidates.iter().filter(is_as_good).map(source).collect(),
        reach: best.reach,
        database_bytes: best.database.bytes,
        ends: ends.collect(),
        losses: losses(&|_| true),
        remarks: all.iter().filter_map(Remains::fault).chain(best.doubtful_writes()).collect(),
    })
}

fn remains<'a>(
    context: &PlanContext<'a>,
    cluster: Option<ClusterId>,
    id: &'a HostId,
    host: &Host,
) -> Option<Remains<'a>> {
    // Without the head of its log, only the host's record says whose the data is.
    let recorded = host.record.as_ref().and_then(|record| record.cluster_id);
    let may_be_ours = match host.data.present() {
        Some(data) => Some(data.cluster_id) == cluster,
        None => {
            host.data.unread().is_some() || recorded == cluster || recorded == context.cluster_id()
        }
    };
    let storage = host.storage().filter(|_| may_be_ours && host.has_data_files())?;
    let unread = || Unusable::Unread(host.data.unread().unwrap_or("it was not read").into());
    let log =
        context.seen.logs.get(id).map_or(Err(unread()), |log| log.as_ref().map_err(Clone::clone));
    let database = match host.spoiled().filter(|damage| damage.kind == DamageKind::Database) {
        Some(damage) => {
            Err(Unusable::Damaged(format!("its database is damaged ({})", damage.evidence)))
        }
        None => context.seen.databases.get(id).cloned().unwrap_or_else(|| Err(unread())),
    };
    let fails_to_replay = host.damage_kind() == Some(DamageKind::Log);
    Some(Remains { id, storage, log, database, fails_to_replay })
}

fn nothing_to_choose(context: &PlanContext, all: &[Remains], from: Option<&str>) -> Refusal {
    let Some(name) = from else {
        let faults = all.iter().filter_map(Remains::fault).join("; ");
        return if all.is_empty() { Refusal::AllDataLost } else { Refusal::NoSurvivor(faults) };
    };
    let fault = all.iter().find(|remains| remains.id.0 == name).and_then(Remains::fault);
    context.host(name).err().unwrap_or(Refusal::Unsupported {
        message: fault.unwrap_or_else(|| format!("{name} has no data of this cluster")),
        hint: "leave out --from, and the best survivor is chosen",
    })
}

impl<'a> Remains<'a> {
    fn candidates(&self) -> Vec<Candidate<'a, '_>> {
        let Ok(database) = self.database else { return Vec::new() };
        let alone = Candidate { of: self, database, replays: false, reach: database.applied };
        let log = self.log.as_ref().ok().filter(|log| {
            log.last_sound >= database.applied && (log.fault.is_some() || !self.fails_to_replay)
        });
        let replayed = log.map(|log| Candidate { replays: true, reach: log.last_sound, ..alone });
        replayed.into_iter().chain([alone]).collect()
    }

    fn fault(&self) -> Option<String> {
        let fault = match (&self.database, &self.log) {
            (Err(fault), _) | (_, Err(fault)) => fault.to_string(),
            (_, Ok(log)) => log.fault.clone()?,
        };
        Some(format!("on {}, {fault}", self.id))
    }
}

impl Candidate<'_, '_> {
    /// How many writes `other` has that may have been acknowledged, and that this would not keep.
    fn lacks(&self, other: &Remains) -> usize {
        self.lacks_of_the_log(other).max(self.lacks_of_the_database(other))
    }

    /// A database may have outlived its log, and equal logs do not make equal databases.
    fn lacks_of_the_database(&self, other: &Remains) -> usize {
        let (own, Ok(theirs)) = (self.database, &other.database) else { return 0 };
        let revisions = theirs
            .revision
            .zip(own.revision)
            .map(|(theirs, own)| u64::try_from(theirs - own).unwrap_or(0));
        let has_log = other.log.as_ref().is_ok_and(|log| log.last >= theirs.applied);
        let missing = match theirs.applied.saturating_sub(self.reach) {
            _ if own.applied >= theirs.applied => revisions.unwrap_or(0),
            _ if has_log => 0,
            entries => revisions.map_or(entries, |revisions| revisions.min(entries)),
        };
        usize::try_from(missing).unwrap_or(usize::MAX)
    }

    fn lacks_of_the_log(&self, other: &Remains) -> usize {
        let Ok(theirs) = other.log else { return 0 };
        let unknown = LogTail::default();
        let own = self.of.log.as_ref().map_or(&unknown, |log| log);
        let applied = other.database.as_ref().map_or(0, |database| database.applied);
        // A leader of a later term has overwritten what the other did not know to be committed.
        let until = if own.last_term > theirs.last_term {
            theirs.committed.max(applied)
        } else {
            theirs.last
        };
        match theirs.fork_from(until, own, self.reach) {
            Some(fork) => fork.writes,
            None => usize::from(until > self.reach),
        }
    }

    fn loss(&self, other: &Remains) -> Option<String> {
        let (id, lost) = (other.id, self.lacks(other));
        let is_cut = other.log.as_ref().map_or(true, |log| log.end_is_lost);
        match lost {
            0 if is_cut => Some(format!(
                "the log of {id} cannot be read to its end, and any later write in it is lost"
            )),
            0 => None,
            _ => Some(format!("{} that {id} has would be lost", count(lost, "write"))),
        }
    }

    fn doubtful_writes(&self) -> Option<String> {
        let log = self.of.log.as_ref().ok().filter(|_| self.replays)?;
        let known = log.committed.max(self.database.applied);
        let writes = log.writes_after(known).saturating_sub(log.writes_after(self.reach));
        (writes > 0).then(|| {
            format!(
                "the log of {} ends in {} that may have been acknowledged, which the cluster keeps",
                self.of.id,
                count(writes, "write")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::LogEntry;

    fn log(last: u64) -> LogTail {
        let entries =
            (1..=last).map(|index| (index, LogEntry { checksum: Some(0), is_write: true }));
        LogTail {
            committed: last,
            last,
            last_sound: last,
            entries: entries.collect(),
            ..LogTail::default()
        }
    }

    /// What each of two survivors lacks of the other. Each is its log, and its database's index and revision.
    fn losses(survivors: [(Option<&LogTail>, u64, i64); 2]) -> [usize; 2] {
        let id = &HostId("a".into());
        let [one, other] = survivors.map(|(log, applied, revision)| Remains {
            id,
            storage: Storage {
                data_dir: "/srv/etcd".parse().unwrap(),
                wal: "/srv/wal".parse().unwrap(),
            },
            log: log.ok_or(Unusable::Damaged("its log is gone".into())),
            database: Ok(DatabaseFile { applied, bytes: 0, revision: Some(revision) }),
            fails_to_replay: false,
        });
        [one.candidates()[0].lacks(&other), other.candidates()[0].lacks(&one)]
    }

    #[test]
    fn what_only_a_database_has_counts_as_lost_too() {
        let (short, long) = (log(60), log(61));
        assert_eq!(losses([(Some(&long), 50, 50), (Some(&short), 60, 60)]), [0, 1]);
        assert_eq!(losses([(Some(&long), 60, 30), (Some(&short), 60, 60)]), [30, 1]);
        assert_eq!(losses([(None, 100, 90), (Some(&short), 60, 60)]), [0, 30]);
    }
}
