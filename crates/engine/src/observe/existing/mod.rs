//! Looks at an etcd that something else installed: to adopt it, to import it, or only to see it.

pub(crate) mod certificates;
mod container;
mod mounts;
mod process;
mod unit;

use futures::future::join_all;
use provision_etcd::Client;
use provision_inventory::{Address, HostPath, Url};
use provision_plan::state::invocation::{Port, is_everywhere, is_loopback};
use provision_plan::state::{
    Code, Container, ExistingEtcd, ExistingService, Flags, Host, HostObservation, Intent,
    MemberStatus, Runner, Stage, Storage, Unreachable, invocation, is_open, is_taken, recorded,
};
use provision_spec::{Line, Version};

use super::foreign::FOREIGN_SCRIPT;
use super::{host, questions};
use crate::controller::keys::Keys;
use crate::service::status::read_status;
use crate::session::{Endpoint, Facts, Node, Script};
use crate::{Failure, Session};
use process::Process;
pub(crate) use process::Sought;

const INSPECT: &str = include_str!("inspect.sh");

/// Adds what runs in our members' place, for an adoption and for a command that only looks.
pub(crate) async fn observe_existing(session: &mut Session) -> Result<(), Failure> {
    let adopts = session.overrides.adopt || session.seen.record().is_some();
    if !is_open(&session.seen) || !(adopts || session.overrides.only_looks) {
        return Ok(());
    }
    let this = &*session;
    let looks = this.seen.hosts.iter().filter_map(|(id, observed)| {
        let (host, node) = (observed.host().filter(|host| !is_taken(host))?, this.nodes.get(id)?);
        Some(async move { (id.clone(), with_existing(this, node, host, adopts).await) })
    });
    for (id, observed) in join_all(looks).await {
        session.seen.hosts.insert(id, observed?);
    }
    Ok(())
}

async fn with_existing(
    session: &Session,
    node: &Node,
    host: &Host,
    adopts: bool,
) -> Result<HostObservation, Failure> {
    let (cluster, mut host) = (&session.cluster, Box::new(host.clone()));
    let Some(member) = cluster.member(&node.id.0) else { return Ok(HostObservation::Seen(host)) };
    let peer_url = cluster.peer_url(member);
    let known = match session.seen.record().and_then(|record| record.intent.as_ref()) {
        Some(Intent::Adopt { files_by_member }) => Some(files_by_member),
        _ => None,
    };
    let sought =
        Sought { service: cluster.etcd.service.as_str(), peer_url: Some(&peer_url), known };
    let existing_etcd = match inspect(node, sought, Some(&session.keys)).await {
        // The other members can still be looked at.
        Err(Failure { message, hint, .. }) if !adopts => {
            return Ok(HostObservation::Unseen(Unreachable::new(Stage::Inspection, message, hint)));
        }
        inspected => inspected?,
    };
    let mut status = read_status(node, cluster).await?;
    let old = existing_etcd.existing_service();
    if !adopts && !old.is_some_and(|old| is_the_member(old, &status, &peer_url)) {
        node.forget_existing_service();
        return Ok(HostObservation::Seen(host));
    }
    let storage = old.map_or_else(|| storage_before_adoption(&host), |old| old.storage.clone());
    if let Some(old) = storage.filter(|old| *old != Storage::of(member) && host.current.is_none()) {
        let answer = node.read_partly(&questions::script(cluster, Some(member), Some(&old))?).await;
        match host::from_answer(session, node, answer, Some(&old)).await {
            Ok(with_its_data) => *host = with_its_data,
            Err(why) => return Ok(HostObservation::Unseen(why)),
        }
        // That look has gone by our unit, and so dropped the connection to the old installation.
        status = read_status(node, cluster).await?;
    }
    host.add_existing(existing_etcd, status);
    Ok(HostObservation::Seen(host))
}

/// Any other etcd on the host says nothing of the cluster that the inventory describes.
fn is_the_member(old: &ExistingService, status: &MemberStatus, wanted: &Url) -> bool {
    let listed = status.report().and_then(|report| {
        report.members.iter().find(|member| member.id == report.member_id)?.peer_url.clone()
    });
    let url = listed.or_else(|| old.flags.peer_url());
    url.is_some_and(|url| (&url.host, url.port) == (&wanted.host, wanted.port))
}

/// Where an adoption that died has left the data of a member that it had stopped.
fn storage_before_adoption(host: &Host) -> Option<Storage> {
    let Some(Intent::Adopt { files_by_member }) = &host.record.as_ref()?.intent else {
        return None;
    };
    let is_here = |storage: &Storage| {
        recorded(host).iter().any(|owned| owned.resource.data_dir() == Some(&storage.data_dir))
    };
    files_by_member.values().filter_map(|files| files.moves_from.clone()).find(is_here)
}

fn script() -> Script {
    Script::unbound(&[FOREIGN_SCRIPT, INSPECT])
}

async fn ask(node: &Node, script: &mut Script) -> Result<Facts, Failure> {
    // A missing file is a fact, and not a failure.
    node.read(script.call("true", &[])).await
}

/// What runs as `service` on the host, or else outside any unit. From then on the node's status is
/// that etcd's.
pub(crate) async fn inspect(
    node: &Node,
    sought: Sought<'_>,
    keys: Option<&Keys>,
) -> Result<ExistingEtcd, Failure> {
    let found = ask(node, script().call("see_etcds", &[])).await?;
    let all = process::processes(&found);
    Ok(match process::choose(&all, sought) {
        Ok(process) => {
            let existing_service =
                describe(node, sought.service, process, all.len() == 1, keys).await?;
            ExistingEtcd::Service(Box::new(existing_service))
        }
        Err(none) => none,
    })
}

/// `alone` says that no other etcd on the host may share its programs and timers.
async fn describe(
    node: &Node,
    service: &str,
    process: &Process<'_>,
    alone: bool,
    keys: Option<&Keys>,
) -> Result<ExistingService, Failure> {
    let cwd: HostPath = process.cwd.parse().map_err(|_| {
        let message = format!("the etcd on {} ended while it was looked at", node.id);
        Failure::refused(Code::CannotAdopt, message, "see to it that it keeps running")
    })?;
    let mut own_flags = process.flags();
    let config_file = invocation::path(&own_flags, "config-file", &cwd);
    let config_file = config_file.map(|path| process.on_host(&path));
    if let Some(path) = &config_file {
        own_flags = read_config(node, path).await?;
    }
    let flags = process.translate(&own_flags, &cwd);
    let storage = invocation::storage(&flags, &cwd);

    let mut script = script();
    let (name, is_contained) = (format!("{service}.service"), process.view.is_some());
    script.call("see_unit", &[&name, &if is_contained { "" } else { process.program }]);
    if alone {
        script.call("see_timers", &[]);
    }
    if is_contained {
        container::ask(&mut script, process);
    }
    if let Some(storage) = &storage {
        script.include(crate::observe::store::STORE);
        script.call("see_v2_store", &[&storage.snap()]);
    }
    certificates::ask(&mut script, &flags, &cwd);
    let facts = ask(node, &mut script).await?;

    let keeper = (process.unit().is_none())
        .then(|| container::interpret(&facts, process, (&own_flags, &cwd), (&name, alone)));
    let program = keeper.as_ref().map_or(Some(process.program), |keeper| keeper.wrapper.as_deref());
    let config_file = config_file.filter(|_| !is_contained);
    let mut old = ExistingService {
        service: service.to_owned(),
        holds_v2_data: facts.one::<1>("v2").is_some(),
        pki: certificates::interpret(&facts, &flags, &cwd, keys),
        has_own_network: process.own_address().is_some(),
        storage,
        flags,
        ..unit::interpret(&facts, &name, program.unwrap_or_default(), config_file, alone)
    };
    old.existing_files.runs_as = process.runs_as.to_owned();
    if let Some(keeper) = keeper {
        // Those that started and stopped the container have no counterpart to miss.
        old.directives.retain(|directive| {
            matches!(keeper.runner, Runner::Wrapper(_)) && !directive.starts_with("Exec")
        });
        old.existing_files.files.extend(keeper.manifests);
        (old.runner, old.existing_files.container) = (keeper.runner, Some(keeper.container));
    }

    let urls = Port::Client.urls(&own_flags).into_iter();
    let is_nearest = |url: &Url| is_loopback(url) != old.has_own_network;
    if let Some(url) = urls.max_by_key(|url| (url.tls, is_nearest(url))) {
        let login = old.pki.as_ref().filter(|_| url.tls);
        let login = login.map(|pki| certificates::login(&facts, pki, keys)).transpose()?;
        let root = invocation::is_on(&old.flags, "client-cert-auth")
            && login.as_ref().is_some_and(|(_, is_root)| *is_root);
        let host = match is_everywhere(&url) {
            true => {
                process.own_address().unwrap_or(Address::Ip(std::net::Ipv4Addr::LOCALHOST.into()))
            }
            false => url.host,
        };
        let endpoint = Endpoint {
            host: host.to_string(),
            port: url.port,
            credentials: login.map(|(credentials, _)| credentials),
            root,
            signature: old
                .existing_files
                .container
                .clone()
                .map(|Container { signature, .. }| signature),
        };
        if let Some(client) = node.observe_existing_service(endpoint) {
            question(&client, &mut old, root).await;
        }
    }
    Ok(old)
}

/// With this file, etcd ignores its arguments and its environment.
async fn read_config(node: &Node, path: &HostPath) -> Result<Flags, Failure> {
    let facts = ask(node, script().call("emit_file config", &[path])).await?;
    let text = facts.file("config").ok_or_else(|| "it is gone".to_owned());
    let read = |text| provision_import::etcd_config(path.as_str(), text);
    match text.and_then(|text| read(text).map_err(|error| error.cause)) {
        Ok(pairs) => Ok(invocation::known(pairs)),
        Err(cause) => Err(Failure::refused(
            Code::CannotAdopt,
            format!("cannot read {path}, which the etcd on {} was started with: {cause}", node.id),
            "put that file back as it was",
        )),
    }
}

/// What only the member itself can say. One that does not answer is refused for that.
async fn question(client: &Client, existing_service: &mut ExistingService, root: bool) {
    let json =
        |page: Result<String, _>| serde_json::from_str::<serde_json::Value>(&page.ok()?).ok();
    // Every release serves its version here, also those that speak no gRPC.
    let (version, auth) = tokio::join!(client.get("/version"), client.auth_enabled());
    existing_service.existing_files.version =
        json(version).and_then(|page| page.get("etcdserver")?.as_str()?.parse::<Version>().ok());
    existing_service.locks_us_out = !root && auth == Ok(true);
    existing_service.auth_unread = auth.err().filter(|_| !root).map(|error| error.message);
    // Later releases have no v2 API, and run on with the variable that asks for it.
    let has_v2 = existing_service
        .existing_files
        .version
        .is_none_or(|version| version.minor_line() < Line::V3_6);
    // Its store is newer than its last raft snapshot.
    if has_v2 && invocation::is_on(&existing_service.flags, "enable-v2") {
        let keys = json(client.get("/v2/keys/").await);
        let is_empty = keys
            .is_some_and(|keys| keys.get("node").is_some_and(|root| root.get("nodes").is_none()));
        existing_service.holds_v2_data = !is_empty;
    }
}
