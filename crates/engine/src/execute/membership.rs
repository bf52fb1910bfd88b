//! Steps that change the cluster through etcd's API. Each looks at the live state before every
//! attempt, because a request whose answer was lost may still have been carried out. Before 3.6,
//! etcd can also drop a change of members that follows another at once, and never answer it.

use provision_etcd::{AlarmKind, Client, Downgrade, Error, ErrorKind};
use provision_inventory::Url;
use provision_plan::safety::Permit;
use provision_plan::state::{Alarm, EtcdMember, HostId, MemberId, Report, Statuses, live};
use provision_plan::step::Disruption;
use provision_spec::Line;

use super::Task;
use super::wait::Poll;
use crate::Failure;
use crate::service::control::Stop;

fn serving(now: &Statuses) -> impl Iterator<Item = (&HostId, &Report)> {
    now.iter().filter_map(|(id, status)| Some((id, status.serving()?)))
}

fn waiting<T>(wanting: impl Into<String>) -> Result<Poll<T>, Failure> {
    Ok(Poll::Waiting(wanting.into(), Vec::new()))
}

/// What an attempt came to; if it went through, the next look confirms that.
pub(super) fn attempted(
    result: Result<(), Error>,
    suspects: &[HostId],
) -> Result<Poll<()>, Failure> {
    let wanting = match result {
        Ok(()) => "the change has yet to reach every member".to_owned(),
        Err(error) => match error.kind {
            ErrorKind::UnhealthyCluster => {
                "etcd wants its members connected for 5 s first".to_owned()
            }
            ErrorKind::LearnerNotReady => "the learner has not caught up".to_owned(),
            ErrorKind::Denied | ErrorKind::Tls | ErrorKind::TooManyLearners => {
                return Err(error.into());
            }
            _ => error.message,
        },
    };
    Ok(Poll::Waiting(wanting, suspects.to_vec()))
}

impl Task<'_> {
    /// A member to send a request to: one that serves, the leader if possible, and never `except`.
    pub(super) fn voter(self, now: &Statuses, except: Option<MemberId>) -> Option<Client> {
        let others = serving(now).filter(|(_, report)| Some(report.member_id) != except);
        let (id, _) = others.max_by_key(|(_, report)| report.is_leader())?;
        self.run.node(id).ok()?.client().ok()
    }

    /// Waits until every member that serves has a list of which `holds` is true.
    pub(super) async fn agreed_members(
        self,
        holds: impl Fn(&[EtcdMember]) -> bool,
    ) -> Result<Vec<EtcdMember>, Failure> {
        self.wait(&[], async |now| match live(now.values()) {
            Some(list) if serving(now).all(|(_, report)| holds(&report.members)) => {
                Ok(Poll::Done(list.members.clone()))
            }
            _ => waiting("the members do not agree on their list"),
        })
        .await
    }

    /// Sends `request` until every member that serves has a list of which `done` is true.
    async fn converge(
        self,
        vital: &[HostId],
        done: impl Fn(&[EtcdMember]) -> bool,
        request: impl AsyncFn(Client, &[EtcdMember]) -> Result<(), Error>,
    ) -> Result<(), Failure> {
        self.wait(vital, async |now| {
            let (Some(client), Some(list)) = (self.voter(now, None), live(now.values())) else {
                return waiting("there is no quorum");
            };
            match serving(now).filter(|(_, report)| done(&report.members)).count() {
                0 => attempted(request(client, &list.members).await, vital),
                all if all == serving(now).count() => Ok(Poll::Done(())),
                _ => attempted(Ok(()), vital),
            }
        })
        .await
    }

    pub(super) async fn readdress(self, id: MemberId, url: &Url) -> Result<(), Failure> {
        let done = |list: &[EtcdMember]| {
            list.iter().any(|listed| listed.id == id && listed.peer_url.as_ref() == Some(url))
        };
        self.converge(&[], done, async |client, _| {
            client.update_member(id.0, &url.to_string()).await
        })
        .await
    }

    pub(super) async fn add_learner(self, url: &Url) -> Result<(), Failure> {
        let done = |list: &[EtcdMember]| {
            list.iter().any(|listed| listed.learner && listed.peer_url.as_ref() == Some(url))
        };
        self.converge(&[], done, async |client, _| {
            client.add_learner(&url.to_string()).await.map(drop)
        })
        .await
    }

    pub(super) async fn promote(self, url: &Url) -> Result<(), Failure> {
        let member = std::slice::from_ref(&self.node()?.id);
        let find = |list: &[EtcdMember]| {
            list.iter().find(|listed| listed.peer_url.as_ref() == Some(url)).cloned()
        };
        // etcd compares log positions only, and a voter that cannot answer would cost the quorum.
        self.wait(member, async |now| {
            match member
                .iter()
                .all(|id| now.get(id).is_some_and(|status| status.report().is_some()))
            {
                true => Ok(Poll::Done(())),
                false => Ok(Poll::Waiting("the learner has not caught up".into(), member.to_vec())),
            }
        })
        .await?;
        let done = |list: &[EtcdMember]| find(list).is_some_and(|entry| !entry.learner);
        self.converge(member, done, async |client, list| {
            client.promote(find(list).map_or(0, |listed| listed.id.0)).await
        })
        .await?;
        self.await_serving(member).await
    }

    pub(super) async fn evict(self, id: MemberId) -> Result<(), Failure> {
        self.await_dead_streams().await?;
        let mut gate = self.run.gate.lock().await;
        self.permit(&mut gate, Disruption::Remove(id), true).await?;
        self.wait(&[], async |now| {
            let lists = serving(now).filter(|(_, report)| report.member_id != id);
            let listed: Vec<_> = lists
                .map(|(_, report)| report.members.iter().any(|listed| listed.id == id))
                .collect();
            match (self.voter(now, Some(id)), listed.contains(&true)) {
                (None, _) => waiting("there is no quorum"),
                (Some(_), false) => Ok(Poll::Done(())),
                // Seconds may have passed since the first check, so each attempt has its own.
                (Some(client), true) => match gate.check(now, Disruption::Remove(id)) {
                    Ok(permit) => attempted(remove(&client, &permit).await, &[]),
                    Err(risk) => waiting(risk.to_string()),
                },
            }
        })
        .await?;
        match self.node() {
            Ok(_) => self.stop(Stop::Plain, |_| ()).await.map(drop),
            Err(_) => Ok(()),
        }
    }

    /// If the member that `want` strikes leads, has another take over: one that stays, has had its turn, and is preferred.
    /// A failure costs only an election, and etcd tries again itself when it is told to stop.
    /// Returns whether it has tried.
    pub(super) async fn hand_over(self, want: &Disruption, now: &Statuses) -> bool {
        let mut leaders = serving(now).filter(|(_, report)| report.is_leader());
        let Some((leader, _)) = leaders.find(|(id, report)| want.takes_out(id, report.member_id))
        else {
            return false;
        };
        let restarted = self.run.restarted.lock().await.clone();
        let stays = |id: &HostId| self.run.session.seen.hosts.contains_key(id);
        let heirs = serving(now).filter(|(id, _)| *id != leader);
        let Some((name, heir)) = heirs.max_by_key(|(id, _)| {
            (
                stays(id),
                restarted.contains(*id),
                std::cmp::Reverse(self.cluster().preference(&id.0)),
            )
        }) else {
            return false;
        };
        self.progress(&format!("handing leadership to {name}"));
        let handed = async {
            Ok::<_, Failure>(self.run.node(leader)?.client()?.move_leader(heir.member_id.0).await?)
        };
        if let Err(failure) = handed.await {
            tracing::info!("{leader} did not hand over to {name}: {failure}");
        }
        true
    }

    pub(super) async fn disarm(self, kinds: &[Alarm]) -> Result<(), Failure> {
        self.wait(&[], async |now| {
            let reports = now.iter().filter_map(|(id, status)| Some((id, status.report()?)));
            let led: Vec<_> =
                reports.filter(|(_, report)| report.leader.is_some() && !report.learner).collect();
            if led.is_empty() {
                return Ok(Poll::Waiting(
                    "there is no leader".into(),
                    now.keys().cloned().collect(),
                ));
            }
            let mut alarmed = led
                .iter()
                .filter(|(_, report)| kinds.iter().any(|kind| report.alarms.contains(kind)));
            let Some((id, _)) = alarmed.next() else { return Ok(Poll::Done(())) };
            let client = self.run.node(id)?.client()?;
            let disarm = async {
                for alarm in client.alarms().await? {
                    let kind = match alarm.kind {
                        AlarmKind::NoSpace => Alarm::NoSpace,
                        AlarmKind::Corrupt => Alarm::Corrupt,
                    };
                    if kinds.contains(&kind) {
                        client.disarm(&alarm).await?;
                    }
                }
                Ok(())
            };
            attempted(disarm.await, &[])
        })
        .await
    }

    pub(super) async fn begin_downgrade(self, line: Line) -> Result<(), Failure> {
        let target = line.to_string();
        self.wait(&[], async |now| {
            let Some(client) = self.voter(now, None) else { return waiting("there is no quorum") };
            if !serving(now).any(|(_, report)| report.downgrading) {
                // For some seconds after an upgrade, the cluster still counts as the old version.
                let enabled = async {
                    client.downgrade(Downgrade::Validate(target.clone())).await?;
                    client.downgrade(Downgrade::Enable(target.clone())).await
                };
                return attempted(enabled.await, &[]);
            }
            for (id, _) in serving(now) {
                let storage = self.run.node(id)?.client()?.status().await?.storage_version;
                if !storage.is_some_and(|version| version.starts_with(&format!("{target}."))) {
                    return waiting(format!("{id} has not lowered its storage to {target}"));
                }
            }
            Ok(Poll::Done(()))
        })
        .await
    }

    pub(super) async fn cancel_downgrade(self) -> Result<(), Failure> {
        self.wait(&[], async |now| match self.voter(now, None) {
            None => waiting("there is no quorum"),
            Some(_) if !serving(now).any(|(_, report)| report.downgrading) => Ok(Poll::Done(())),
            Some(client) => attempted(client.downgrade(Downgrade::Cancel).await, &[]),
        })
        .await
    }
}

async fn remove(client: &Client, permit: &Permit<'_>) -> Result<(), Error> {
    match permit.disruption() {
        Disruption::Remove(id) => client.remove_member(id.0).await,
        Disruption::Stop(_) | Disruption::StopIdle(_) | Disruption::StopAll => Ok(()),
    }
}
