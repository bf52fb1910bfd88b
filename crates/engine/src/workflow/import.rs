//! `import --host`: one member of a running cluster, reached without an inventory.

use std::num::NonZeroU16;
use std::sync::Arc;

use provision_import::running::Sample;
use provision_import::{Draft, Ssh, Value};
use provision_inventory::Name;
use provision_plan::planners::adopt::Obstacle;
use provision_plan::safety::unhealthy_reason;
use provision_plan::state::{Code, ExistingEtcd, HostId, Runner};
use provision_plan::step::Refusal;
use provision_ssh::{Dialer, Options, Prompter, Target};

use crate::Failure;
use crate::observe::existing::{Sought, inspect};
use crate::service::status::{STATUS_SCRIPT, status_by};
use crate::session::{Node, Script, target};

pub struct Import<'a> {
    /// `[user@]host[:port]`.
    pub destination: &'a str,
    /// Without it, `etcd` or else the only unit that runs one.
    pub service: Option<&'a Name>,
    pub name: Option<Name>,
    pub prompter: Option<Arc<dyn Prompter>>,
}

pub async fn import(request: Import<'_>) -> Result<Draft, Failure> {
    let target = Target::parse(request.destination).ok_or_else(|| {
        let message = format!("--host {:?} is not a destination", request.destination);
        Failure::bad_input(message, "write [user@]host[:port], or a name from ~/.ssh/config")
    })?;
    let id = HostId(target.host.clone());
    let prompter = request.prompter.clone();
    let dialer = Dialer::new(Options { prompter, remember_new_keys: false, ..Options::default() });
    let ssh = dialer.connect(&target).await.map_err(|error| {
        let hosts = vec![(id.clone(), target::unreachable(error))];
        Refusal::CannotSee { hosts, can_give_up: false }
    })?;
    let node = Node::new(id, ssh);
    let draft = sample(&node, &target, request).await;
    node.ssh().close().await;
    draft
}

async fn sample(node: &Node, target: &Target, request: Import<'_>) -> Result<Draft, Failure> {
    let refuse = |Obstacle { cause, hint }| {
        Failure::refused(Code::CannotAdopt, format!("{} {cause}", node.id), hint)
    };
    let mut service = request.service.map_or("etcd", Name::as_str).to_owned();
    let mut existing_etcd =
        inspect(node, Sought { service: &service, peer_url: None, known: None }, None).await?;
    if let (ExistingEtcd::Absent { other_units }, None) = (&existing_etcd, request.service)
        && let [only] = other_units.as_slice()
    {
        service = only.trim_end_matches(".service").to_owned();
        existing_etcd =
            inspect(node, Sought { service: &service, peer_url: None, known: None }, None).await?;
    }
    if let Some(Runner::Wrapper(unit)) = existing_etcd.existing_service().map(|old| &old.runner) {
        // Its files and timers are those of that unit.
        let (named, member) = (
            unit.trim_end_matches(".service").to_owned(),
            existing_etcd.existing_service().and_then(|old| old.flags.peer_url()),
        );
        if named != service {
            service = named;
            existing_etcd = inspect(
                node,
                Sought { service: &service, peer_url: member.as_ref(), known: None },
                None,
            )
            .await?;
        }
    }
    let existing_service = existing_etcd.as_service(&service).map_err(refuse)?;

    let mut script = Script::unbound(&[STATUS_SCRIPT]);
    script.set("unit", format!("{service}.service"));
    let status = status_by(node, script, "see_service").await?;
    let Some(report) = status.report().filter(|report| !report.members.is_empty()) else {
        let why = unhealthy_reason(Some(&status))
            .map_or("lists no members".into(), |condition| condition.to_string());
        return Err(refuse(existing_service.obstacle().unwrap_or(Obstacle {
            cause: format!("has an etcd that {why}"),
            hint: "name another member's host".into(),
        })));
    };
    let ssh = Ssh {
        host: Value::Known(target.host.clone()),
        user: target.user.clone().into(),
        port: target.port.and_then(NonZeroU16::new).into(),
        ..Ssh::default()
    };
    let has_kubeadm = crate::observe::kubernetes::has_kubeadm(node).await?;
    Ok(Sample { existing_service, report, ssh, has_kubeadm, name: request.name }.draft())
}
