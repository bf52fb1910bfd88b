//! Asks a member about itself, and finds out what it means when no answer comes.

use provision_etcd::{Client, ErrorKind};
use provision_plan::state::{Alarm, Api, ClusterId, EtcdMember, MemberId, Report};
use provision_spec::Version;

use super::status::STATUS_SCRIPT;
use crate::session::{Call, Node, Script};

pub(crate) const LOOPBACK: &str = "127.0.0.1";

/// Tries each of the process's `addresses` until one connects, and first the one that did last.
pub(crate) async fn ask(
    node: &Node,
    client: &Client,
    pid: u32,
    addresses: &[String],
    port: u16,
) -> Api {
    let last = node.dialler.address();
    let mut order: Vec<_> = addresses.iter().collect();
    order.sort_by_key(|address| **address != last);
    let Some(&first) = order.first() else { return Api::AccessDenied("it has no address".into()) };
    // The port may have opened between the first call and the look at it, so it gets another.
    order.insert(0, first);
    let mut refusals = Vec::new();
    for address in &order {
        node.dialler.aim_at(address);

        let cause = match report(client).await {
            Ok(report) => {
                let loopback_blocked = addresses.first() != Some(*address);
                return Api::Answered(Box::new(Report { loopback_blocked, ..report }));
            }
            Err(error) if error.needs_password => return Api::NeedsPassword(error.message),
            // It has to ask the leader before it can let us in.
            Err(error) if error.kind == ErrorKind::NoLeader => return Api::NotReady(error.message),
            Err(error) if matches!(error.kind, ErrorKind::Tls | ErrorKind::Denied) => {
                return Api::AccessDenied(error.message);
            }
            Err(error) => error.message,
        };
        let call = node.dialler.last_call();
        let idle = match idleness(node, pid, port).await {
            Ok(idle) => idle,
            Err(unread) => return Api::AccessDenied(format!("{cause}; {unread}")),
        };
        match (call, idle) {
            (Call::TunnelBroken, _) => return Api::AccessDenied(cause),
            (_, Some(why)) => {
                // A call that did not connect has shown nothing in favour of this address.
                if call != Call::Connected {
                    node.dialler.aim_at(first);
                }
                return Api::NotReady(why.into());
            }
            (Call::Connected, None) => return Api::NoResponse(cause),
            (Call::Unconnected, None) => refusals.push(cause),
        }
    }
    node.dialler.aim_at(first);
    Api::Blocked(refusals.into_iter().next().unwrap_or_default())
}

/// What shows that the process takes no calls from anybody, if anything does.
async fn idleness(node: &Node, pid: u32, port: u16) -> Result<Option<&'static str>, String> {
    let mut script = Script::unbound(&[STATUS_SCRIPT]);
    let facts = node.read(script.call("see_listener", &[&pid, &port])).await;
    let facts = facts.map_err(|failure| format!("its sockets cannot be read: {failure}"))?;
    Ok(match facts.one("listener") {
        Some(["gone"]) => Some("it has just exited"),
        Some(["none"]) => Some("it does not listen yet"),
        Some(["queueing"]) => Some("it accepts no connections"),
        _ => None,
    })
}

async fn report(client: &Client) -> Result<Report, provision_etcd::Error> {
    // Alarms are taken from the status, as asking for them would write to the raft log.
    let (status, read, members) =
        tokio::join!(client.status(), client.linearizable_read(), client.members());
    let status = status?;
    if let Some(denied) = read.as_ref().err().filter(|error| error.needs_password) {
        return Err(denied.clone());
    }
    let version: Option<Version> = status.version.parse().ok();
    let serving = read.is_ok() && members.is_ok();

    let alarms = [Alarm::NoSpace, Alarm::Corrupt].into_iter();
    let mut members: Vec<_> = members.into_iter().flatten().map(member).collect();
    members.sort_by_key(|member| member.id);
    Ok(Report {
        cluster_id: ClusterId(status.cluster_id),
        member_id: MemberId(status.member_id),
        version,
        leader: (status.leader != 0).then_some(MemberId(status.leader)),
        raft_index: status.raft_index,
        revision: status.revision,
        db_size: status.db_size,
        db_size_in_use: status.db_size_in_use,
        learner: status.is_learner,
        serving,
        members,
        alarms: alarms
            .filter(|alarm| status.errors.iter().any(|text| text.contains(&alarm.to_string())))
            .collect(),
        downgrading: status.downgrade_enabled,

        loopback_blocked: false,
    })
}

pub(crate) fn member(member: provision_etcd::Member) -> EtcdMember {
    EtcdMember {
        id: MemberId(member.id),
        peer_url: member.peer_urls.first().and_then(|url| url.parse().ok()),
        started: !member.client_urls.is_empty(),
        learner: member.is_learner,
        name: member.name,
    }
}
