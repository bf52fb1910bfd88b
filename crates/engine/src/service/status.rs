//! Whether a member runs, by systemd, and what it then says of itself.

use futures::future::join_all;
use itertools::Itertools;
use provision_etcd::{Client, Credentials};
use provision_inventory::{Cluster, Url};
use provision_plan::safety::{in_doubt, unhealthy_reason};
use provision_plan::state::invocation::{is_everywhere, is_loopback};
use provision_plan::state::{Api, Flags, HostId, MemberStatus, Process, Statuses, live};
use provision_plan::step::majority;

use super::api::{LOOPBACK, ask};
use crate::Failure;
use crate::session::{Connection, Facts, Node, Script, Session, property};

/// How the inventory's members are right now, in a sentence.
pub async fn describe_state(session: &Session) -> String {
    let statuses = live_statuses(session).await;
    let unhealthy = session
        .seen
        .hosts
        .keys()
        .filter_map(|id| Some(format!("{id} {}", unhealthy_reason(statuses.get(id))?)));
    let unhealthy: Vec<_> = unhealthy.collect();
    let (all, serving) = (session.seen.hosts.len(), session.seen.hosts.len() - unhealthy.len());
    let members: Vec<_> = session.seen.hosts.keys().cloned().collect();
    let quorum = match live(statuses.values()) {
        Some(_) => "the cluster has a quorum",
        None if in_doubt(&members, &statuses) < majority(all) => "the cluster has no quorum",
        None => "it is not known whether the cluster has a quorum",
    };
    [format!("{quorum}; {serving} of {all} members serve")].into_iter().chain(unhealthy).join("; ")
}

pub(crate) async fn live_statuses(session: &Session) -> Statuses {
    statuses(session)
        .await
        .into_iter()
        .filter_map(|(id, status)| Some((id, status.ok()?)))
        .collect()
}

pub(crate) async fn statuses(session: &Session) -> Vec<(HostId, Result<MemberStatus, Failure>)> {
    let statuses = session
        .nodes
        .values()
        .map(|node| async { (node.id.clone(), read_status(node, &session.cluster).await) });
    join_all(statuses).await
}

pub(crate) const STATUS_SCRIPT: &str = include_str!("status.sh");

/// The address at which clients call the member.
pub(crate) fn own_address(flags: &Flags) -> Option<String> {
    let urls =
        ["listen-client-urls", "advertise-client-urls"].map(|name| flags.urls(name)).concat();
    let is_own = |url: &Url| !is_loopback(url) && !is_everywhere(url);
    urls.into_iter().find(is_own).map(|url| url.host.to_string())
}

pub(crate) async fn read_status(node: &Node, cluster: &Cluster) -> Result<MemberStatus, Failure> {
    let call = if node.existing_service().is_some() { "see_status adopting" } else { "see_status" };
    status_by(node, Script::reading(cluster, &[STATUS_SCRIPT]), call).await
}

/// `call` looks at the unit, unless the old installation's process is found elsewhere.
pub(crate) async fn status_by(
    node: &Node,
    mut script: Script,
    call: &'static str,
) -> Result<MemberStatus, Failure> {
    if let Some(signature) = node.existing_service().and_then(|old| old.signature) {
        script.include(include_str!("processes.sh"));
        script.set("signature", signature);
        script.call(r#"if see_signed "$signature"; then exit; fi"#, &[]);
    }
    let facts = node.read_partly(script.call(call, &[])).await?;
    let status = status_from(node, &facts).await?;
    // Without its environment, it would seem to run on another configuration.
    match facts.unread().filter(|_| status.is_running() && facts.one::<2>("process").is_none()) {
        Some(unread) => Err(node.unread(&unread)),
        None => Ok(status),
    }
}

/// If a file cannot be read, a running member counts as denying access, and never as stopped.
pub(crate) async fn status_from(node: &Node, facts: &Facts) -> Result<MemberStatus, Failure> {
    let state = match (facts.one("service"), facts.one::<0>("no-service")) {
        (Some([state]), _) => state,
        (None, Some([])) => return Ok(MemberStatus::STOPPED),
        (None, None) => "",
    };
    let pid = property(state, "MainPID").parse().map_err(|_| {
        node.unread(
            &facts.unread().unwrap_or_else(|| "the state of its unit cannot be read".into()),
        )
    })?;
    if pid == 0 {
        node.set_connection(None);
        return Ok(MemberStatus::STOPPED);
    }
    let [command_line, generation] = facts.one("process").unwrap_or_default();
    let process = Process::Running {
        pid,
        generation: generation.split_once('=').map(|(_, digest)| digest.to_owned()),
        job_pending: property(state, "ActiveState") != "active"
            || !matches!(property(state, "Job"), "" | "0"),
    };
    let connection = match node.existing_service().filter(|_| generation.is_empty()) {
        Some(old) => old.connection,
        None => connect(node, pid, command_line, facts),
    };
    let api = match connection {
        Ok(known) => {
            node.set_connection(Some(known.clone()));
            ask(node, &known.client, pid, &known.addresses, known.port).await
        }
        Err(cause) => Api::AccessDenied(facts.unread().unwrap_or(cause)),
    };
    Ok(MemberStatus { process, api })
}

/// Goes by what the process was started with, which may not be what the inventory says.
fn connect(node: &Node, pid: u32, command_line: &str, facts: &Facts) -> Result<Connection, String> {
    // The launcher has no flags until it has become etcd, and is about to read these.
    let sources = [Some(command_line), facts.file("flags")].into_iter().flatten();
    let mut sources = sources.map(|text| Flags::parse(text.lines()));
    let listener = sources.find_map(|flags| {
        Some((flags.urls("listen-client-urls").into_iter().max_by_key(|url| url.tls)?, flags))
    });
    let (url, flags) = listener.ok_or("nothing says where it listens")?;
    let files =
        [facts.file("trust"), facts.named_file("tls", "root"), facts.named_file("tls", "root-key")];
    let files = files.map(|text| text.filter(|_| url.tls).unwrap_or_default().to_owned());

    let known = node.connection();
    let is_same = |known: &Connection| {
        known.pid == pid && known.port == url.port && known.credentials == files
    };
    if let Some(known) = known.filter(is_same) {
        return Ok(known);
    }
    let [trust_pem, cert_pem, key_pem] = files.clone();
    let server_name = facts.named_file("tls", "server-name").unwrap_or("localhost").into();
    let credentials = Credentials { trust_pem, cert_pem, key_pem, server_name };
    let client =
        Client::new(node.dialler.dial(&node.ssh(), url.port), url.tls.then_some(&credentials))
            .map_err(|error| error.message)?
            .with_login(node.login.clone().filter(|_| !url.tls));
    let presented = provision_pki::inspect(&credentials.cert_pem).unwrap_or_default();
    let root = flags.get("client-cert-auth") == Some("true")
        && presented.first().is_some_and(|certificate| certificate.common_name == "root");
    let addresses = [LOOPBACK.to_owned()].into_iter().chain(own_address(&flags)).collect();
    Ok(Connection { pid, root, credentials: files.into(), client, addresses, port: url.port })
}
