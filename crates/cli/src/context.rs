//! What every command starts from: the inventory, the terminal, and a way to the hosts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use provision_engine::{Access, Failure, Lock, Session, clock};
use provision_inventory::Cluster;
use serde::Serialize;

use crate::arguments::{Format, Planning};
use crate::render;
use crate::terminal::{Interrupt, RunLog, Terminal, Text};

pub struct Context {
    pub file: PathBuf,
    pub format: Format,
    pub terminal: Arc<Terminal>,
    pub interrupt: Interrupt,
    log: RunLog,
}

impl Context {
    pub fn new(file: PathBuf, format: Format) -> Self {
        let terminal = Arc::new(Terminal::new());
        Self {
            file,
            format,
            interrupt: Interrupt::listen(terminal.clone()),
            terminal,
            log: RunLog::default(),
        }
    }

    pub fn load(&self) -> Result<Cluster, Failure> {
        provision_inventory::load(&self.file, provision_inventory::Access::Anywhere)
            .map_err(render::failure::of_inventory)
    }

    /// A session that changes nothing.
    pub async fn look(&self, cluster: &Cluster, planning: &Planning) -> Result<Session, Failure> {
        self.open(cluster, planning, None).await
    }

    /// A session that holds the cluster's lock until it is closed.
    pub async fn lock(
        &self,
        cluster: &Cluster,
        planning: &Planning,
        timeout: Duration,
    ) -> Result<Session, Failure> {
        let user = std::env::var("USER").unwrap_or_else(|_| "someone".into());
        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        let (pid, since) = (std::process::id(), clock::rfc3339(clock::now()));
        let holder = format!("{user}@{machine} (pid {pid}, since {since})");
        self.open(cluster, planning, Some(Lock { holder, timeout })).await
    }

    async fn open(
        &self,
        cluster: &Cluster,
        planning: &Planning,
        lock: Option<Lock>,
    ) -> Result<Session, Failure> {
        self.log.start(cluster.name.as_str());
        let access = Access {
            lock,
            prompter: self.terminal.prompter(),
            from: planning.former.clone(),
            events: self.terminal.events(),
        };
        let session = Session::open(cluster, access).await?;

        let known = |name: &&String| {
            let former = session.seen().former.iter();
            cluster.member(name).is_some()
                || former
                    .into_iter()
                    .any(|(id, it)| id.0 == **name || it.listed.name.as_str() == *name)
        };
        // A rerun of a command that has forgotten a host still carries its name.
        for name in planning.give_up.iter().filter(|name| !known(name)) {
            self.terminal.warn(&format!("--give-up {name}: the cluster has no such member"));
        }
        Ok(session)
    }

    /// Writes a result to stdout in the chosen format. A JSON document gains its `format`.
    pub fn show(&self, document: &impl Serialize, text: impl FnOnce() -> Text) {
        match self.format {
            Format::Json => self.terminal.print_json(document),
            Format::Text | Format::Markdown => self.terminal.print(&text()),
        }
    }

    /// A path as it would be typed from the working directory.
    pub fn shorten(&self, path: &Path) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).unwrap_or(path).display().to_string()
    }

    pub fn report(&self, failure: &Failure) {
        tracing::error!("{}: {failure}\n{}", failure.code, failure.evidence.join("\n"));
        let log = self.log.path();
        self.terminal.tell(&render::failure::text(failure, log));
        if self.format == Format::Json {
            self.terminal.print_json(&render::failure::document(failure, log));
        }
    }
}
