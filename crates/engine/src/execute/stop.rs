//! Asks the quorum gate right before each stop.

use std::time::{Duration, Instant};

use provision_plan::safety::{Gate, Permit};
use provision_plan::state::{Code, HostId, Statuses};
use provision_plan::step::{Check, Disruption, QuorumRisk};

use super::{POLL, Task};
use crate::Failure;
use crate::service::control::{Service, Stop, StopGrounds};
use crate::service::status::read_status;
use crate::session::{Node, Script};

/// Long enough for an election, so that one is not mistaken for a missing vote.
const PERMIT_PATIENCE: Duration = Duration::from_secs(4);

impl<'a> Task<'a> {
    /// What the step's effects say that the gate has to allow for `host`.
    pub(super) fn disruption(self, host: Option<&HostId>) -> Result<Disruption, Failure> {
        let check = self.step.action.effects().check;
        check.and_then(|check| check.of(host)).ok_or_else(unplanned)
    }

    /// Asks the gate on fresh statuses, for as long as an election may take, and returns those.
    pub(super) async fn ask_gate(
        self,
        gate: &mut Gate,
        want: &Disruption,
    ) -> Result<Statuses, Failure> {
        // Members without a quorum are slow to answer, and have no say about one that is stopped.
        if matches!(want, Disruption::StopIdle(_) | Disruption::StopAll) {
            let node = self.node()?;
            let own = read_status(node, self.cluster()).await?;
            if !own.is_running() {
                return Ok([(node.id.clone(), own)].into());
            }
        }
        let deadline = Instant::now() + PERMIT_PATIENCE;
        loop {
            let now = self.run.plan.statuses_for(want, self.run.raw_statuses().await?);
            match gate.check(&now, want.clone()) {
                Ok(_) => return Ok(now),
                Err(risk @ QuorumRisk::CameUp(_)) => return Err(risk.into()),
                Err(risk) if Instant::now() > deadline => return Err(risk.into()),
                Err(risk) => self.progress(&risk.to_string()),
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Has the member hand over its leadership. That takes time, so the gate is then asked again.
    pub(super) async fn permit<'g>(
        self,
        gate: &'g mut Gate,
        want: Disruption,
        hands_over: bool,
    ) -> Result<(Permit<'g>, Statuses), Failure> {
        let mut now = self.ask_gate(gate, &want).await?;
        if hands_over && self.hand_over(&want, &now).await {
            now = self.ask_gate(gate, &want).await?;
        }
        Ok((gate.check(&now, want)?, now))
    }

    /// Stops the member on `node` at the instant when the gate allows it, and goes on with `then`
    /// in the same script. Returns the statuses on which the gate has decided, and how the script went.
    pub(super) async fn stop_with_permit(
        self,
        node: &Node,
        mut script: Script,
        how: Stop,
        then: impl FnOnce(&mut Service),
    ) -> Result<(Statuses, Result<String, Failure>), Failure> {
        let want = self.disruption(Some(&node.id))?;
        let mut gate = self.run.gate.lock().await;
        let hands_over = matches!(want, Disruption::Stop(_)) && !matches!(how, Stop::Kill);
        let (permit, before) = self.permit(&mut gate, want, hands_over).await?;
        then(&mut self.stopping(&StopGrounds::Permit(permit), &mut script, how));
        // Members that have no vote to lose may be stopped side by side.
        let _turn = (self.step.action.effects().check == Some(Check::Stop)).then_some(gate);
        Ok((before, node.change(&script).await))
    }

    /// The same for the step's own host, by the gate or by the exemption that the plan has for it.
    pub(super) async fn stop(
        self,
        how: Stop,
        then: impl FnOnce(&mut Service),
    ) -> Result<String, Failure> {
        let (node, mut script) = (self.node()?, self.script());
        let Some(exemption) = self.step.action.effects().exemption else {
            return self.stop_with_permit(node, script, how, then).await?.1;
        };
        then(&mut self.stopping(&StopGrounds::Exempt(exemption), &mut script, how));
        node.change(&script).await
    }

    /// The same for a member that this step has restarted, and that has not come back. The outer
    /// error says why it was left alone.
    pub(super) async fn stop_to_roll_back(
        self,
        mut script: Script,
        how: Stop,
        then: impl FnOnce(&mut Service),
    ) -> Result<Result<String, Failure>, Failure> {
        if !self.step.action.effects().rolls_back {
            return Err(unplanned());
        }
        let node = self.node()?;
        let status = read_status(node, self.cluster()).await?;
        if self.run.gate.lock().await.guards_rollback(&status) {
            return Ok(self.stop_with_permit(node, script, how, then).await?.1);
        }
        then(&mut self.stopping(&StopGrounds::Rollback, &mut script, how));
        Ok(node.change(&script).await)
    }

    fn stopping<'s>(self, grounds: &StopGrounds, script: &'s mut Script, how: Stop) -> Service<'s>
    where
        'a: 's,
    {
        let mut service = self.service(script);
        service.stop(&self.step.id, grounds, how);
        service
    }

    pub(super) fn service<'s>(self, script: &'s mut Script) -> Service<'s>
    where
        'a: 's,
    {
        Service::new(self.cluster(), script, move || self.note_start())
    }
}

fn unplanned() -> Failure {
    Failure::failed(
        Code::QuorumRisk,
        "the plan does not say that this step stops a member",
        "report this",
    )
}
