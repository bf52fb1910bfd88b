//! How etcd answers requests that change the cluster, with its strict reconfiguration check on.

use provision_inventory::Url;
use provision_plan::state::{ClusterId, EtcdMember, MemberId, live};
use provision_plan::step::majority;
use provision_spec::{Line, Version};

use crate::{Etcd, Fault, Session, World};

/// A cluster with a quorum, as the member that is asked sees it.
pub(crate) struct Api<'a> {
    pub etcd: &'a mut Etcd,
    version: Version,
    in_touch: Vec<MemberId>,
}

impl World {
    pub(crate) fn api(
        &mut self,
        session: &Session,
        of: Option<ClusterId>,
    ) -> Result<Api<'_>, Fault> {
        let statuses = self.statuses(session, of)?;
        let no_quorum = || Fault::failed("there is no quorum");
        let asked = live(statuses.values()).ok_or_else(no_quorum)?;
        let in_touch = self.running(asked.cluster_id).filter(|(_, process)| process.in_touch);
        Ok(Api {
            in_touch: in_touch.map(|(_, process)| process.member_id).collect(),
            version: asked.version.ok_or_else(no_quorum)?,
            etcd: self.clusters.get_mut(&asked.cluster_id).ok_or_else(no_quorum)?,
        })
    }
}

impl Api<'_> {
    pub fn listed_at(&self, url: &Url) -> Option<&EtcdMember> {
        self.etcd.members.iter().find(|member| member.peer_url.as_ref() == Some(url))
    }

    fn connected_voters(&self) -> usize {
        self.etcd.voters().filter(|voter| self.in_touch.contains(&voter.id)).count()
    }

    pub fn add_learner(self, url: &Url) -> Result<(), Fault> {
        if let Some(listed) = self.listed_at(url) {
            return Fault::unless(listed.learner, "Peer URLs already exists");
        }
        let voters = self.etcd.voters().count();
        Fault::unless(voters == self.etcd.members.len(), "too many learner members in cluster")?;
        let line = self.version.minor_line();
        let lenient = self.version >= Line::V3_6.patch(11)
            || (line == Line::V3_5 && self.version >= Line::V3_5.patch(30));
        let needed = if lenient { majority(voters + 1).min(voters) } else { voters };
        Fault::unless(self.connected_voters() >= needed, "unhealthy cluster")?;

        let id = MemberId::of_founder(url, &self.etcd.committed.to_string());
        let (name, peer_url) = (String::new(), Some(url.clone()));
        self.etcd.members.push(EtcdMember { id, name, peer_url, started: false, learner: true });
        self.etcd.members.sort_by_key(|member| member.id);
        Ok(())
    }

    /// Returns the member, unless it was a voter already.
    pub fn promote(self, url: &Url) -> Result<Option<MemberId>, Fault> {
        let entry =
            self.etcd.members.iter_mut().find(|member| member.peer_url.as_ref() == Some(url));
        let entry = entry.ok_or_else(|| Fault::failed("member not found"))?;
        Fault::unless(self.in_touch.contains(&entry.id), "the learner has not caught up")?;
        Ok(std::mem::take(&mut entry.learner).then_some(entry.id))
    }

    pub fn remove(self, id: MemberId) -> Result<(), Fault> {
        if self.etcd.voters().any(|voter| voter.id == id) {
            let quorum = majority(self.etcd.voters().count() - 1);
            let started =
                self.etcd.voters().filter(|member| member.started && member.id != id).count();
            Fault::unless(started >= quorum, "not enough started members")?;
            let spare = !self.in_touch.contains(&id) || self.connected_voters() > quorum;
            Fault::unless(spare, "unhealthy cluster")?;
        }
        self.etcd.members.retain(|member| member.id != id);
        Ok(())
    }

    pub fn update(self, id: MemberId, url: &Url) -> Result<(), Fault> {
        if let Some(listed) = self.listed_at(url) {
            return Fault::unless(listed.id == id, "Peer URLs already exists");
        }
        let entry = self.etcd.members.iter_mut().find(|member| member.id == id);
        let entry = entry.ok_or_else(|| Fault::failed("member not found"))?;
        // Most releases make a voter of a learner that is updated.
        (entry.peer_url, entry.learner) = (Some(url.clone()), false);
        Ok(())
    }

    pub fn begin_downgrade(self, target: Line) -> Result<(), Fault> {
        if self.etcd.downgrade != Some(target) {
            Fault::unless(
                self.etcd.downgrade.is_none(),
                "cluster has a downgrade job in progress",
            )?;
            let next = self.etcd.line.minor == target.minor + 1;
            Fault::unless(next, "invalid downgrade target version")?;
        }
        (self.etcd.downgrade, self.etcd.line) = (Some(target), target);
        Ok(())
    }

    pub fn cancel_downgrade(self) {
        self.etcd.downgrade = None;
    }
}
