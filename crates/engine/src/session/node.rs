//! One connected host: its shell, and its member's API through the same connection.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use provision_etcd::{Client, Credentials, Login};
use provision_plan::state::{Code, HostId};
use provision_ssh::{Output, RunError};

use super::{Dialler, Facts, Script};
use crate::Failure;

pub(crate) const READ_DEADLINE: Duration = Duration::from_secs(60);
/// A script may run a user's command or move a database. A dead host is noticed long before.
pub(crate) const CHANGE_DEADLINE: Duration = Duration::from_secs(30 * 60);

pub(crate) const BOOT_POLL: Duration = Duration::from_secs(1);

pub(crate) struct Node {
    pub id: HostId,
    /// Another takes its place when the host has rebooted.
    ssh: Mutex<provision_ssh::Host>,
    api: Mutex<Option<Connection>>,
    /// The member as an old installation runs it.
    existing_service: Mutex<Option<Existing>>,
    pub dialler: Dialler,
    pub login: Option<Arc<Login>>,
}

/// Where an etcd that something else installed serves, and what lets us in.
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
    pub credentials: Option<Credentials>,
    pub root: bool,
    /// Finds its process, where that is not the main one of a unit.
    pub signature: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Existing {
    pub connection: Result<Connection, String>,
    pub signature: Option<String>,
}

/// Kept for as long as the process and the credentials stay the same.
#[derive(Clone)]
pub(crate) struct Connection {
    pub pid: u32,
    pub credentials: Vec<String>,
    /// With authentication on, the member would take us for root.
    pub root: bool,
    pub client: Client,
    /// Where its own host can call it, the usual place first.
    pub addresses: Vec<String>,
    pub port: u16,
}

impl Node {
    pub fn new(id: HostId, ssh: provision_ssh::Host) -> Self {
        Self {
            id,
            ssh: ssh.into(),
            api: Mutex::new(None),
            existing_service: Mutex::new(None),
            dialler: Dialler::default(),
            login: None,
        }
    }

    pub fn ssh(&self) -> provision_ssh::Host {
        self.ssh.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_ssh(&self, ssh: provision_ssh::Host) {
        *self.ssh.lock().unwrap_or_else(PoisonError::into_inner) = ssh;
        self.set_connection(None);
    }

    /// Runs a script that has to succeed, and returns what it printed.
    pub async fn change(&self, script: &Script) -> Result<String, Failure> {
        let output = self.ssh().run(script.text(), CHANGE_DEADLINE).await;
        let output = self.succeeded(
            output.map(|output| Output { stderr: script.without_secrets(output.stderr), ..output }),
        )?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Fails unless every fact could be read.
    pub async fn read(&self, script: &Script) -> Result<Facts, Failure> {
        let facts = self.read_partly(script).await?;
        facts.unread().map_or(Ok(facts), |unread| Err(self.unread(&unread)))
    }

    pub(crate) fn unread(&self, unread: &str) -> Failure {
        let hint = format!("put that right on {}, then run the same command again", self.id);
        Failure::failed(Code::HostUnusable, format!("on {}, {unread}", self.id), hint)
    }

    /// The caller has to mind [`Facts::unread`].
    pub async fn read_partly(&self, script: &Script) -> Result<Facts, Failure> {
        self.facts(self.ssh().run(script.text(), READ_DEADLINE).await)
    }

    pub fn facts(&self, result: Result<Output, RunError>) -> Result<Facts, Failure> {
        Facts::parse(&self.succeeded(result)?.stdout).ok_or_else(|| {
            let hint = "check that it has a POSIX sh, GNU coreutils and util-linux";
            Failure::failed(Code::HostUnusable, format!("{} gave a garbled answer", self.id), hint)
        })
    }

    pub fn succeeded(&self, result: Result<Output, RunError>) -> Result<Output, Failure> {
        let output = result.map_err(|error| {
            Failure::failed(Code::SshLost, format!("{}: {error}", self.id), error.hint())
        })?;
        if output.status == 0 {
            return Ok(output);
        }
        let id = &self.id;
        tracing::info!("{id}: a script ended with {}: {}", output.status, output.stderr);
        let mut lines: Vec<_> =
            output.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let cause =
            lines.pop().map_or(format!("a command ended with {}", output.status), Into::into);
        let earlier = lines.iter().skip(lines.len().saturating_sub(8)).map(ToString::to_string);
        let hint = format!("put that right on {id}, then run the same command again");
        Err(Failure::failed(Code::HostCommand, format!("on {id}: {cause}"), hint)
            .with_evidence(earlier))
    }

    /// To the process that the last status found.
    pub fn connection(&self) -> Option<Connection> {
        self.api.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_connection(&self, connection: Option<Connection>) {
        *self.api.lock().unwrap_or_else(PoisonError::into_inner) = connection;
    }

    pub fn client(&self) -> Result<Client, Failure> {
        self.connection().map(|api| api.client).ok_or_else(|| {
            Failure::failed(Code::MemberDown, format!("{} is not running", self.id), "run `apply`")
        })
    }

    /// From here on, a process that our launcher did not start is called at `endpoint`.
    pub fn observe_existing_service(&self, endpoint: Endpoint) -> Option<Client> {
        let Endpoint { host, port, credentials, root, signature } = endpoint;
        self.dialler.aim_at(&host);
        let client = Client::new(self.dialler.dial(&self.ssh(), port), credentials.as_ref());
        let login = self.login.clone().filter(|_| credentials.is_none());
        let (client, addresses) = (client.map(|client| client.with_login(login)), vec![host]);
        let connection =
            |client| Connection { pid: 0, credentials: Vec::new(), root, client, addresses, port };
        let known = client.map(connection).map_err(|error| error.message);
        *self.existing_service.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Existing { connection: known.clone(), signature });
        known.ok().map(|known| known.client)
    }

    pub(crate) fn forget_existing_service(&self) {
        *self.existing_service.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.set_connection(None);
    }

    pub(crate) fn existing_service(&self) -> Option<Existing> {
        self.existing_service.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_root_by_certificate(&self) -> bool {
        self.connection().is_some_and(|api| api.root)
    }
}
