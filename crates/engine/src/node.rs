//! One connected host: its shell, and its member's API through the same connection.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use provision_etcd::{Client, Credentials, Dial, ErrorKind, Stream};
use provision_inventory::Cluster;
use provision_plan::flags::Flags;
use provision_plan::ids::{ClusterId, HostId, MemberId};
use provision_plan::observed::{Alarm, Api, EtcdMember, Process, Pulse, Report};
use provision_spec::{Line, Version};
use provision_ssh::{Output, RunError, TunnelError};

use crate::failure::Failure;
use crate::script::{Facts, Script, property};

pub(crate) const PULSE: &str = include_str!("scripts/pulse.sh");
pub(crate) const READ_DEADLINE: Duration = Duration::from_secs(60);
/// A script may run a user's command or move a database. A dead host is noticed long before.
pub(crate) const CHANGE_DEADLINE: Duration = Duration::from_secs(30 * 60);

pub(crate) struct Node {
    pub id: HostId,
    pub ssh: provision_ssh::Host,
    api: Mutex<Option<Connection>>,
    /// The member as an old installation runs it.
    predecessor: Mutex<Option<Result<Connection, String>>>,
    /// The last tunnel failed for a reason that says nothing about etcd.
    tunnel_broken: Arc<AtomicBool>,
}

/// Where an etcd that something else installed serves, and what lets us in.
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
    pub credentials: Option<Credentials>,
    pub root: bool,
}

/// Kept for as long as the process and the credentials stay the same.
#[derive(Clone)]
struct Connection {
    pid: u32,
    credentials: Vec<String>,
    /// With authentication on, the member would take us for root.
    root: bool,
    client: Client,
}

impl Node {
    pub fn new(id: HostId, ssh: provision_ssh::Host) -> Self {
        Self {
            id,
            ssh,
            api: Mutex::new(None),
            predecessor: Mutex::new(None),
            tunnel_broken: Arc::default(),
        }
    }

    /// Runs a script that has to succeed, and returns what it printed.
    pub async fn change(&self, script: &Script) -> Result<String, Failure> {
        let output = self.succeeded(self.ssh.run(script.text(), CHANGE_DEADLINE).await)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub async fn read(&self, script: &Script) -> Result<Facts, Failure> {
        self.facts(self.ssh.run(script.text(), READ_DEADLINE).await)
    }

    pub fn facts(&self, result: Result<Output, RunError>) -> Result<Facts, Failure> {
        Facts::parse(&self.succeeded(result)?.stdout).ok_or_else(|| {
            let hint = "check that it has a POSIX sh, GNU coreutils and util-linux";
            Failure::failed("host-unusable", format!("{} gave a garbled answer", self.id), hint)
        })
    }

    pub fn succeeded(&self, result: Result<Output, RunError>) -> Result<Output, Failure> {
        let output = result.map_err(|error| {
            Failure::failed("ssh-lost", format!("{}: {error}", self.id), error.hint())
        })?;
        if output.status == 0 {
            return Ok(output);
        }
        let id = &self.id;
        tracing::info!("{id}: a script ended with {}: {}", output.status, output.stderr);
        let mut lines: Vec<_> = output.stderr.lines().filter(|it| !it.trim().is_empty()).collect();
        let cause =
            lines.pop().map_or(format!("a command ended with {}", output.status), Into::into);
        let earlier = lines.iter().skip(lines.len().saturating_sub(8)).map(ToString::to_string);
        let hint = format!("put that right on {id}, then run the same command again");
        Err(Failure::failed("host-command", format!("on {id}: {cause}"), hint)
            .with_evidence(earlier))
    }

    /// The client of the process that the last pulse found.
    pub fn client(&self) -> Result<Client, Failure> {
        let api = self.api.lock().unwrap_or_else(PoisonError::into_inner);
        api.as_ref().map(|api| api.client.clone()).ok_or_else(|| {
            Failure::failed("member-down", format!("{} is not running", self.id), "run `apply`")
        })
    }

    /// From here on, a process that our launcher did not start is called at `endpoint`.
    pub fn meet_predecessor(&self, endpoint: Endpoint) -> Option<Client> {
        let Endpoint { host, port, credentials, root } = endpoint;
        let client = Client::new(self.dial_at(host, port), credentials.as_ref());
        let connection = |client| Connection { pid: 0, credentials: Vec::new(), root, client };
        let known = client.map(connection).map_err(|error| error.message);
        *self.predecessor.lock().unwrap_or_else(PoisonError::into_inner) = Some(known.clone());
        known.ok().map(|known| known.client)
    }

    fn predecessor(&self) -> Option<Result<Connection, String>> {
        self.predecessor.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_root_by_certificate(&self) -> bool {
        self.api.lock().unwrap_or_else(PoisonError::into_inner).as_ref().is_some_and(|api| api.root)
    }

    pub async fn pulse(&self, cluster: &Cluster) -> Result<Pulse, Failure> {
        let call = if self.predecessor().is_some() { "pulse adopting" } else { "pulse" };
        let facts = self.read(Script::reading(cluster, &[PULSE]).call(call, &[])).await?;
        Ok(self.pulse_from(&facts).await)
    }

    pub async fn pulse_from(&self, facts: &Facts) -> Pulse {
        let [state] = facts.one("service").unwrap_or_default();
        let pid = property(state, "MainPID").parse().unwrap_or(0);
        if pid == 0 {
            *self.api.lock().unwrap_or_else(PoisonError::into_inner) = None;
            return Pulse::STOPPED;
        }
        let [command_line, generation] = facts.one("process").unwrap_or_default();
        let process = Process::Running {
            pid,
            generation: generation.split_once('=').map(|(_, digest)| digest.to_owned()),
            job_pending: property(state, "ActiveState") != "active"
                || !matches!(property(state, "Job"), "" | "0"),
        };
        let client = match self.predecessor().filter(|_| generation.is_empty()) {
            Some(Err(cause)) => Err(Api::Barred(cause)),
            Some(Ok(old)) => {
                *self.api.lock().unwrap_or_else(PoisonError::into_inner) = Some(old.clone());
                Ok(old.client)
            }
            None => self.connect(pid, &Flags::parse(command_line.lines()), facts),
        };
        let api = match client {
            Ok(client) => match ask(&client).await {
                Api::Silent(cause) if self.tunnel_broken.load(Ordering::Relaxed) => {
                    Api::Barred(cause)
                }
                api => api,
            },
            Err(api) => api,
        };
        Pulse { process, api }
    }

    /// Goes by what the process was started with, which may not be what the inventory says.
    fn connect(&self, pid: u32, flags: &Flags, facts: &Facts) -> Result<Client, Api> {
        let url = flags.urls("listen-client-urls").into_iter().max_by_key(|url| url.tls);
        let url = url.ok_or_else(|| Api::Silent("it has only just been started".into()))?;
        let files = [
            facts.file("trust"),
            facts.named_file("tls", "root"),
            facts.named_file("tls", "root-key"),
        ];
        let files = files.map(|text| text.filter(|_| url.tls).unwrap_or_default().to_owned());

        let mut api = self.api.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = api.as_ref().filter(|it| it.pid == pid && it.credentials == files) {
            return Ok(known.client.clone());
        }
        let [trust_pem, cert_pem, key_pem] = files.clone();
        let server_name = facts.named_file("tls", "server-name").unwrap_or("localhost").into();
        let credentials = Credentials { trust_pem, cert_pem, key_pem, server_name };
        let client = Client::new(self.dial(url.port), url.tls.then_some(&credentials))
            .map_err(|error| Api::Barred(error.message))?;
        let presented = provision_pki::inspect(&credentials.cert_pem).unwrap_or_default();
        let root = flags.get("client-cert-auth") == Some("true")
            && presented.first().is_some_and(|it| it.common_name == "root");
        *api = Some(Connection { pid, root, credentials: files.into(), client: client.clone() });
        Ok(client)
    }

    pub fn dial(&self, port: u16) -> Dial {
        self.dial_at("127.0.0.1".into(), port)
    }

    fn dial_at(&self, host: String, port: u16) -> Dial {
        let shared = (self.ssh.clone(), self.tunnel_broken.clone(), host);
        Arc::new(move || {
            let (ssh, broken, host) = shared.clone();
            Box::pin(async move {
                let tunnel = ssh.tunnel(&host, port).await;
                broken.store(
                    !matches!(tunnel, Ok(_) | Err(TunnelError::Refused { .. })),
                    Ordering::Relaxed,
                );
                Ok(Box::new(tunnel.map_err(io::Error::other)?) as Box<dyn Stream>)
            })
        })
    }
}

async fn ask(client: &Client) -> Api {
    // Alarms are taken from the status, as asking for them would write to the raft log.
    let (status, read, members) =
        tokio::join!(client.status(), client.linearizable_read(), client.members());
    let status = match status {
        Ok(status) => status,
        Err(error) if matches!(error.kind, ErrorKind::Tls | ErrorKind::Denied) => {
            return Api::Barred(error.message);
        }
        Err(error) => return Api::Silent(error.message),
    };
    let version: Option<Version> = status.version.parse().ok();
    let serving = read.is_ok() && members.is_ok();
    let is_3_4 = version.is_some_and(|version| version.minor_line() == Line::V3_4);
    let alarms = [Alarm::NoSpace, Alarm::Corrupt].into_iter();
    let mut members: Vec<_> = members.unwrap_or_default().into_iter().map(member).collect();
    members.sort_by_key(|member| member.id);
    Api::Answered(Box::new(Report {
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
            .filter(|it| status.errors.iter().any(|text| text.contains(&it.to_string())))
            .collect(),
        downgrading: status.downgrade_enabled,
        auth_blocks_upgrade: is_3_4 && serving && client.auth_enabled().await.unwrap_or(false),
    }))
}

fn member(member: provision_etcd::Member) -> EtcdMember {
    EtcdMember {
        id: MemberId(member.id),
        peer_url: member.peer_urls.first().and_then(|url| url.parse().ok()),
        started: !member.client_urls.is_empty(),
        learner: member.is_learner,
        name: member.name,
    }
}
