//! One connected host: its shell, and its member's API through the same connection.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use provision_etcd::{Client, Credentials};
use provision_inventory::{Cluster, Url};
use provision_plan::state::flags::Flags;
use provision_plan::state::ids::HostId;
use provision_plan::state::invocation::{is_everywhere, is_loopback};
use provision_plan::state::observed::{Api, Process, Pulse};
use provision_ssh::{Output, RunError};

use crate::api::{Dialler, LOOPBACK};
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
    pub dialler: Dialler,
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
    /// Where its own host can call it, the usual place first.
    addresses: Vec<String>,
    port: u16,
}

impl Node {
    pub fn new(id: HostId, ssh: provision_ssh::Host) -> Self {
        Self {
            id,
            ssh,
            api: Mutex::new(None),
            predecessor: Mutex::new(None),
            dialler: Dialler::default(),
        }
    }

    /// Runs a script that has to succeed, and returns what it printed.
    pub async fn change(&self, script: &Script) -> Result<String, Failure> {
        let output = self.succeeded(self.ssh.run(script.text(), CHANGE_DEADLINE).await)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Fails unless every fact could be read.
    pub async fn read(&self, script: &Script) -> Result<Facts, Failure> {
        let facts = self.read_partly(script).await?;
        facts.unread().map_or(Ok(facts), |unread| Err(self.unread(&unread)))
    }

    fn unread(&self, unread: &str) -> Failure {
        let hint = format!("put that right on {}, then run the same command again", self.id);
        Failure::failed("host-unusable", format!("on {}, {unread}", self.id), hint)
    }

    /// The caller has to mind [`Facts::unread`].
    pub async fn read_partly(&self, script: &Script) -> Result<Facts, Failure> {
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
        self.dialler.aim_at(&host);
        let client = Client::new(self.dialler.dial(&self.ssh, port), credentials.as_ref());
        let addresses = vec![host];
        let connection =
            |client| Connection { pid: 0, credentials: Vec::new(), root, client, addresses, port };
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
        let facts = self.read_partly(Script::reading(cluster, &[PULSE]).call(call, &[])).await?;
        let pulse = self.pulse_from(&facts).await?;
        // Without its environment, it would seem to run on another configuration.
        match facts.unread().filter(|_| pulse.is_running() && facts.one::<2>("process").is_none()) {
            Some(unread) => Err(self.unread(&unread)),
            None => Ok(pulse),
        }
    }

    /// A file that could not be read leaves a member that runs barred to us, and never stopped.
    pub async fn pulse_from(&self, facts: &Facts) -> Result<Pulse, Failure> {
        let state = match (facts.one("service"), facts.one::<0>("no-service")) {
            (Some([state]), _) => state,
            (None, Some([])) => return Ok(Pulse::STOPPED),
            (None, None) => "",
        };
        let pid = property(state, "MainPID").parse().map_err(|_| {
            self.unread(
                &facts.unread().unwrap_or_else(|| "the state of its unit cannot be read".into()),
            )
        })?;
        if pid == 0 {
            *self.api.lock().unwrap_or_else(PoisonError::into_inner) = None;
            return Ok(Pulse::STOPPED);
        }
        let [command_line, generation] = facts.one("process").unwrap_or_default();
        let process = Process::Running {
            pid,
            generation: generation.split_once('=').map(|(_, digest)| digest.to_owned()),
            job_pending: property(state, "ActiveState") != "active"
                || !matches!(property(state, "Job"), "" | "0"),
        };
        let connection = match self.predecessor().filter(|_| generation.is_empty()) {
            Some(old) => old,
            None => self.connect(pid, command_line, facts),
        };
        let api = match connection {
            Ok(known) => {
                *self.api.lock().unwrap_or_else(PoisonError::into_inner) = Some(known.clone());
                self.ask(&known.client, pid, &known.addresses, known.port).await
            }
            Err(cause) => Api::Barred(facts.unread().unwrap_or(cause)),
        };
        Ok(Pulse { process, api })
    }

    /// Goes by what the process was started with, which may not be what the inventory says.
    fn connect(&self, pid: u32, command_line: &str, facts: &Facts) -> Result<Connection, String> {
        // The launcher has no flags until it has become etcd, and is about to read these.
        let sources = [Some(command_line), facts.file("flags")].into_iter().flatten();
        let mut sources = sources.map(|text| Flags::parse(text.lines()));
        let listener = sources.find_map(|flags| {
            Some((flags.urls("listen-client-urls").into_iter().max_by_key(|url| url.tls)?, flags))
        });
        let (url, flags) = listener.ok_or("nothing says where it listens")?;
        let files = [
            facts.file("trust"),
            facts.named_file("tls", "root"),
            facts.named_file("tls", "root-key"),
        ];
        let files = files.map(|text| text.filter(|_| url.tls).unwrap_or_default().to_owned());

        let known = self.api.lock().unwrap_or_else(PoisonError::into_inner).clone();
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
            Client::new(self.dialler.dial(&self.ssh, url.port), url.tls.then_some(&credentials))
                .map_err(|error| error.message)?;
        let presented = provision_pki::inspect(&credentials.cert_pem).unwrap_or_default();
        let root = flags.get("client-cert-auth") == Some("true")
            && presented.first().is_some_and(|it| it.common_name == "root");
        let addresses = [LOOPBACK.to_owned()].into_iter().chain(own_address(&flags)).collect();
        Ok(Connection { pid, root, credentials: files.into(), client, addresses, port: url.port })
    }
}

/// The address at which clients call the member.
fn own_address(flags: &Flags) -> Option<String> {
    let urls =
        ["listen-client-urls", "advertise-client-urls"].map(|name| flags.urls(name)).concat();
    let is_own = |url: &Url| !is_loopback(url) && !is_everywhere(url);
    urls.into_iter().find(is_own).map(|url| url.host.to_string())
}
