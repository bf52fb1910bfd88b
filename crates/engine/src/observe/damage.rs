//! A closer look at the members that have data and do not serve.

use futures::future::join_all;
use provision_plan::state::{
    Damage, DamageKind, EtcdMember, Host, HostId, Inspection, MemberStatus, Storage, live,
};

use super::store::read_member_list;
use crate::service::journal::last_words;
use crate::session::{Node, Script, property};
use crate::{Failure, Session};

pub(crate) async fn inspect(session: &mut Session) {
    let has_quorum = live(session.seen.statuses().values()).is_some();
    let hosts = session.seen.seen().filter(|(_, host)| {
        host.record.is_some()
            && host.existing_etcd.is_none()
            && host.data.may_exist()
            && host.status.serving().is_none()
    });
    let looks = hosts.filter_map(|(id, host)| {
        let (node, storage, session) = (session.nodes.get(id)?, host.storage()?, &*session);
        Some(async move {
            let look = look(session, node, host, &storage).await;
            let mut found =
                look.inspect_err(|failure| tracing::info!("{failure}")).unwrap_or_default();
            if !has_quorum {
                let members = member_list(node, host, &storage).await;
                found.is_alone = members.len() == 1;
                found.strangers = strangers(session, members);
            }
            (id.clone(), found)
        })
    });
    let found: Vec<(HostId, Inspection)> = join_all(looks).await;
    for (id, mut inspection) in found {
        tracing::debug!("{id}: {inspection:?}");
        let Some(host) = session.seen.host_mut(&id) else { continue };
        // Whether this look fell into one of its short lives says nothing.
        if inspection.keeps_exiting {
            host.status = MemberStatus::STOPPED;
        }
        inspection.damage = host.inspection.damage.take().or(inspection.damage);
        host.inspection = inspection;
    }
}

async fn look(
    session: &Session,
    node: &Node,
    host: &Host,
    storage: &Storage,
) -> Result<Inspection, Failure> {
    if host.status.report().is_some() {
        return Ok(Inspection::default());
    }
    let mut script = Script::reading(&session.cluster, &[include_str!("damage.sh")]);
    script.call("see_last_words", &[&session.cluster.etcd.service, &storage.snap(), &storage.wal]);
    script.call("see_permissions", &[&storage.member(), &storage.wal]);
    let facts = node.read(script.call_with("see_read_only", storage.dirs())).await?;
    let journal = |part| facts.one(part).map_or("", |[lines]| lines);
    let words = last_words(journal("earlier"), journal("lately"));
    let keeps_exiting = facts.one("supervised").is_some_and(|[state]| {
        let has_just_failed = property(state, "ActiveState") == "activating"
            && property(state, "Result") == "exit-code";
        has_just_failed || !words.is_empty()
    });
    let read_only = facts.one("read-only").map(|[dir]| Damage {
        kind: DamageKind::ReadOnly,
        evidence: format!("{dir} cannot be written"),
        needs_thorough: false,
    });
    let dirs: Vec<_> = storage.dirs().iter().map(ToString::to_string).collect();
    // A file system can be put right without a change to any file on it.
    let still_holds = |damage: &Damage| {
        keeps_exiting || !matches!(damage.kind, DamageKind::ReadOnly | DamageKind::Full)
    };
    let damage = read_only.or_else(|| Damage::told_by(&words, &dirs).filter(still_holds));
    let is_down = host.current.is_some() && (keeps_exiting || !host.status.is_running());
    let closed = facts.one("closed").filter(|_| is_down).map(|[evidence]| Damage {
        kind: DamageKind::Permissions,
        evidence: evidence.into(),
        needs_thorough: false,
    });
    Ok(Inspection { keeps_exiting, damage: damage.or(closed), ..Inspection::default() })
}

async fn member_list(node: &Node, host: &Host, storage: &Storage) -> Vec<EtcdMember> {
    let told = host.status.report().map(|report| report.members.clone());
    match told.filter(|members| !members.is_empty()) {
        Some(members) => members,
        None => read_member_list(node, storage).await.unwrap_or_default(),
    }
}

/// Our own founders are listed with their names, and our learners have started before they vote.
fn strangers(session: &Session, mut members: Vec<EtcdMember>) -> Vec<EtcdMember> {
    let holders = || session.seen.seen().filter_map(|(_, host)| host.data.present());
    members.retain(|member| {
        !member.learner
            && member.name.is_empty()
            && holders().all(|data| data.member_id != member.id)
    });
    members
}
