//! Looks at an etcd that something else installed, for `apply --adopt` and `import --host`.

pub(crate) mod certificates;
mod unit;

use futures::future::join_all;
use provision_doctor::audit::facts::Supervisor;
use provision_etcd::Client;
use provision_inventory::{Address, HostPath};
use provision_plan::state::invocation::{Port, is_everywhere, is_loopback};
use provision_plan::state::{
    Code, ExistingEtcd, ExistingService, Flags, HostObservation, invocation, is_open, is_taken,
};
use provision_spec::{Line, Version};

use super::foreign::{FOREIGN_SCRIPT, supervisor};
use crate::controller::keys::Keys;
use crate::service::status::read_status;
use crate::session::{Endpoint, Facts, Node, Script};
use crate::{Failure, Session};

const INSPECT: &str = include_str!("inspect.sh");

/// A running etcd.
struct Process<'a> {
    supervisor: Supervisor,
    contained: bool,
    runs_as: &'a str,
    program: &'a str,
    cwd: &'a str,
    command_line: &'a str,
    environment: &'a str,
}

/// Adds what runs in our members' place, if an adoption is asked for or under way.
pub(crate) async fn observe_existing(session: &mut Session) -> Result<(), Failure> {
    if !is_open(&session.seen) || !(session.overrides.adopt || session.seen.record().is_some()) {
        return Ok(());
    }
    let this = &*session;
    let waiting = this.seen.hosts.iter().filter_map(|(id, observed)| {
        observed.host().filter(|host| !is_taken(host)).and(this.nodes.get(id))
    });
    let looks = waiting.map(|node| async move {
        let service = this.cluster.etcd.service.as_str();
        let existing_etcd = inspect(node, service, Some(&this.keys)).await?;
        Ok::<_, Failure>((node.id.clone(), existing_etcd, read_status(node, &this.cluster).await?))
    });
    for look in join_all(looks).await {
        let (id, existing_etcd, status) = look?;
        if let Some(HostObservation::Seen(host)) = session.seen.hosts.get_mut(&id) {
            host.add_existing(existing_etcd, status);
        }
    }
    Ok(())
}

fn script() -> Script {
    Script::unbound(&[FOREIGN_SCRIPT, INSPECT])
}

async fn ask(node: &Node, script: &mut Script) -> Result<Facts, Failure> {
    // A missing file is a fact, and not a failure.
    node.read(script.call("true", &[])).await
}

fn processes(facts: &Facts) -> Vec<Process<'_>> {
    let all = facts.all("etcd");
    all.map(|[groups, root, runs_as, program, cwd, command_line, environment]| Process {
        supervisor: supervisor(groups),
        contained: root != "shared",
        runs_as,
        program: program.trim_end_matches(" (deleted)"),
        cwd,
        command_line,
        environment,
    })
    .collect()
}

impl Process<'_> {
    fn is_ours(&self) -> bool {
        self.environment.lines().any(|line| line.starts_with("PROVISION_GENERATION="))
    }

    /// The service that has started it, as opposed to a login's.
    fn unit(&self) -> Option<&str> {
        let is_login = |name: &str| name.starts_with("user@") || name.starts_with("ssh");
        match &self.supervisor {
            Supervisor::Unit(name) if !is_login(name) => Some(name),
            _ => None,
        }
    }
}

/// What runs as `service` on the host. From then on the node's status is that etcd's.
pub(crate) async fn inspect(
    node: &Node,
    service: &str,
    keys: Option<&Keys>,
) -> Result<ExistingEtcd, Failure> {
    let unit = format!("{service}.service");
    let found = ask(node, script().call("see_etcds", &[]).call("see_wrapper", &[&unit])).await?;
    let all = processes(&found);
    let foreign_processes = || all.iter().filter(|process| !process.is_ours());
    let runs = foreign_processes().find(|process| process.unit() == Some(&unit));
    if found.one::<0>("wrapper").is_some() || runs.is_some_and(|process| process.contained) {
        return Ok(ExistingEtcd::Container);
    }
    if let Some(process) = runs {
        let alone = all.len() == 1;
        let existing_service = describe(node, service, process, alone, keys).await?;
        return Ok(ExistingEtcd::Service(Box::new(existing_service)));
    }
    let other_units: Vec<_> =
        foreign_processes().filter_map(|process| Some(process.unit()?.to_owned())).collect();
    let has_manifest = found.one("pods").is_some_and(|[files]| !files.is_empty());
    Ok(match () {
        () if !other_units.is_empty() => ExistingEtcd::Absent { other_units },
        () if has_manifest
            || foreign_processes().any(|process| process.supervisor == Supervisor::Kubelet) =>
        {
            ExistingEtcd::StaticPod
        }
        () if foreign_processes().any(|process| process.contained) => ExistingEtcd::Container,
        () if foreign_processes().next().is_some() => ExistingEtcd::Loose,
        () => ExistingEtcd::Absent { other_units },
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
    let mut flags =
        invocation::flags(process.command_line.split('\n').skip(1), process.environment.lines());
    let config_file = invocation::path(&flags, "config-file", &cwd);
    if let Some(path) = &config_file {
        flags = read_config(node, path).await?;
    }
    let storage = invocation::storage(&flags, &cwd);

    let mut script = script();
    let name = format!("{service}.service");
    script.call("see_unit", &[&name, &process.program]);
    if alone {
        script.call("see_timers", &[]);
    }
    if let Some(storage) = &storage {
        script.include(crate::observe::store::STORE);
        script.call("see_v2_store", &[&storage.snap()]);
    }
    certificates::ask(&mut script, &flags, &cwd);
    let facts = ask(node, &mut script).await?;

    let pki = certificates::interpret(&facts, &flags, &cwd, keys);
    let mut existing_service = ExistingService {
        service: service.to_owned(),
        holds_v2_data: facts.one::<1>("v2").is_some(),
        storage,
        flags,
        ..unit::interpret(&facts, &name, process, config_file, alone)
    };
    let urls = Port::Client.urls(&existing_service.flags).into_iter();
    if let Some(url) = urls.max_by_key(|url| (url.tls, is_loopback(url))) {
        let login = pki.as_ref().filter(|_| url.tls);
        let login = login.map(|pki| certificates::login(&facts, pki, keys)).transpose()?;
        let root = invocation::is_on(&existing_service.flags, "client-cert-auth")
            && login.as_ref().is_some_and(|(_, is_root)| *is_root);
        let host = match is_everywhere(&url) {
            true => Address::Ip(std::net::Ipv4Addr::LOCALHOST.into()),
            false => url.host,
        };
        let credentials = login.map(|(credentials, _)| credentials);
        let endpoint = Endpoint { host: host.to_string(), port: url.port, credentials, root };
        if let Some(client) = node.observe_existing_service(endpoint) {
            question(&client, &mut existing_service, root).await;
        }
    }
    Ok(ExistingService { pki, ..existing_service })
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
