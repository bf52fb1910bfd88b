//! Starts and stops members. No other script that changes a host knows the unit.

use provision_inventory::{Cluster, HostPath};
use provision_plan::safety::Permit;
use provision_plan::state::{Container, Engine, Storage};
use provision_plan::step::{Exemption, StepId};

use crate::session::Script;

/// What it takes to stop a member.
pub(crate) enum StopGrounds<'gate> {
    Permit(Permit<'gate>),
    Exempt(Exemption),
    /// This step has had the permit, and its member is seen not to have come back.
    Rollback,
}

#[derive(Clone, Copy)]
pub(crate) enum Stop {
    Plain,
    /// It stays down until `start`.
    Hold,
    /// The same, by a hold that a rerun of `maintain` knows for its own.
    Maintain,
    /// No reboot starts it.
    Halt,
    /// The same for a unit that may be another installation's, in an adoption's script.
    Retire,
    Kill,
}

/// Calls that start and stop the member, which only this module can add to a script.
pub(crate) struct Service<'a> {
    pub script: &'a mut Script,
    /// Told of each start, before the script runs.
    on_start: Box<dyn Fn() + 'a>,
}

impl<'a> Service<'a> {
    pub fn new(cluster: &Cluster, script: &'a mut Script, on_start: impl Fn() + 'a) -> Self {
        script.set("unit", provision_plan::state::layout::unit_name(cluster));
        script.include(include_str!("control.sh"));
        Self { script, on_start: Box::new(on_start) }
    }

    pub fn stop(&mut self, step: &StepId, grounds: &StopGrounds, how: Stop) {
        match grounds {
            StopGrounds::Permit(permit) => {
                tracing::info!("the gate allows {:?}", permit.disruption())
            }
            StopGrounds::Exempt(exemption) => tracing::info!("{step} is exempt: {exemption:?}"),
            StopGrounds::Rollback => tracing::info!("{step} rolls back"),
        }
        let call = match how {
            Stop::Plain => "stop_member",
            Stop::Hold => "hold_member",
            Stop::Maintain => "hold_for_maintenance",
            Stop::Halt => "halt_member",
            Stop::Retire => "retire_member",
            Stop::Kill => "kill_member",
        };
        self.script.call(call, &[]);
    }
    pub fn start(&mut self, folders: impl IntoIterator<Item = HostPath>) {
        self.script.call_with("start_member", folders);
        (self.on_start)();
    }

    pub fn first_start(&mut self, storage: &Storage, flags: &str) {
        self.script.call("first_start", &[&storage.data_dir, &storage.wal, &flags]);
        (self.on_start)();
    }

    /// Follows the stop of its unit and the removal of its manifest. `storage` has its data.
    pub fn stop_container(&mut self, container: &Container, storage: Option<&Storage>) {
        self.script.include(include_str!("processes.sh"));
        if let Some(Engine { kind, id, restart, .. }) = &container.engine {
            self.script.call("stop_container", &[kind, id, restart]);
        }
        let database = storage.map(|storage| storage.snap().join("db").to_string());
        self.script.call("await_end", &[&container.signature, &database.unwrap_or_default()]);
    }

    pub fn start_existing(&mut self, container: Option<&Container>) {
        self.script.call(r#"remove_own "$kept""#, &[]);
        if let Some(Engine { kind, id, restart, .. }) = container.and_then(|it| it.engine.as_ref())
        {
            self.script.call("restore_policy", &[kind, id, restart]);
            if container.is_some_and(|container| !container.has_unit) {
                self.script.call("start_container", &[kind, id]);
            }
        }
        if container.is_none_or(|container| container.has_unit) {
            self.script.call("start_existing", &[]);
        }
        if let Some(container) = container {
            self.script.include(include_str!("processes.sh"));
            self.script.call("await_start", &[&container.signature]);
        }
        (self.on_start)();
    }

    pub fn enable(&mut self) {
        self.script.call("enable_member", &[]);
    }
}
