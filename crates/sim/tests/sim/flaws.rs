//! Safeguards that a history can be run without, to show that the simulation would notice.

use provision_plan::state::{
    Api, ClusterId, Data, Fact, HostObservation, LogTail, MemberId, MemberStatus, Observation,
};
use provision_plan::step::Action;
use provision_sim::Machine;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// Steps run whatever the quorum gate would say.
    NoGate,
    SilenceIsNoQuorum,
    UnreadLogIsOfClusterZero,
    /// A move deletes what was set aside in the directory that it leaves.
    MoveDeletesWhatWasSetAside,
}

impl Flaw {
    pub fn misread_status(self, status: &mut MemberStatus) {
        if let (Self::SilenceIsNoQuorum, Api::NoResponse(cause)) = (self, &status.api) {
            status.api = Api::NotReady(cause.clone());
        }
    }

    pub fn misread(self, seen: &mut Observation) {
        for (id, observed) in &mut seen.hosts {
            let HostObservation::Seen(host) = observed else { continue };
            self.misread_status(&mut host.status);
            let unread = host.storage().filter(|_| host.data.unread().is_some());
            if let (Self::UnreadLogIsOfClusterZero, Some(storage)) = (self, unread) {
                let (member_id, cluster_id) = (MemberId(0), ClusterId(0));
                host.data = Fact::Present(Data { storage, member_id, cluster_id });
                seen.logs.insert(id.clone(), Ok(LogTail::default()));
            }
        }
    }

    pub fn add_to(self, action: &Action, machine: &mut Machine) {
        if let (Self::MoveDeletesWhatWasSetAside, Action::FinishMove(finish)) = (self, action) {
            finish.vacated.iter().for_each(|dir| machine.disk.wipe(dir));
        }
    }
}
