//! What every command starts from: the inventory, the terminal, and a way to the hosts.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use provision_engine::{Access, Failure, Lock, Session, backups, clock};
use provision_inventory::Cluster;
use serde::Serialize;
use serde_json::Value;

use crate::arguments::{Format, Planning};
use crate::render;
use crate::render::plan::PlanDocument;
use crate::terminal::{Interrupt, RunLog, Terminal, Text, Tone, locked};

pub struct Context {
    pub file: PathBuf,
    pub format: Format,
    pub terminal: Arc<Terminal>,
    pub interrupt: Interrupt,
    log: Arc<RunLog>,
    seat: Option<Seat>,
}

/// A cluster's place among several. What it would print is kept for the fleet to show.
pub struct Seat {
    cluster: Cluster,
    /// Its inventory in the `--base` of an offline plan.
    base: Option<Cluster>,
    /// Its text is printed as it comes, and not kept.
    at_once: bool,
    results: Mutex<Results>,
}

#[derive(Debug, Default)]
pub struct Results {
    pub text: Text,
    pub document: Option<Value>,
    /// Only for Markdown, where they have to share a page.
    pub plans: Vec<PlanDocument>,
    pub summary: String,
    /// A plan with steps was handed to the executor.
    pub changing: bool,
}

impl Seat {
    pub fn new(cluster: Cluster, base: Option<Cluster>, at_once: bool) -> Self {
        Self { cluster, base, at_once, results: Mutex::default() }
    }
}

impl Context {
    pub fn new(file: PathBuf, format: Format) -> Self {
        let terminal = Arc::new(Terminal::new());
        Self {
            file,
            format,
            interrupt: Interrupt::listen(terminal.clone()),
            terminal,
            log: Arc::default(),
            seat: None,
        }
    }

    /// The context of one cluster of a fleet.
    pub fn seat(&self, file: &Path, seat: Seat) -> Self {
        Self {
            file: file.to_owned(),
            format: self.format,
            terminal: self.terminal.speaking_for(seat.cluster.name.as_str()).into(),
            interrupt: self.interrupt.clone(),
            log: self.log.clone(),
            seat: Some(seat),
        }
    }

    /// The cluster's name, if it is one of a fleet.
    pub fn fleet_name(&self) -> Option<&str> {
        self.seat.as_ref().map(|seat| seat.cluster.name.as_str())
    }

    pub fn load(&self) -> Result<Cluster, Failure> {
        match &self.seat {
            Some(seat) => Ok(seat.cluster.clone()),
            None => load(&self.file, provision_inventory::Access::Anywhere),
        }
    }

    /// The inventory and its base, read as a stranger's.
    pub fn load_offline(&self, base: Option<&Path>) -> Result<(Cluster, Option<Cluster>), Failure> {
        let load = |file| load(file, provision_inventory::Access::InventoryFolder);
        match &self.seat {
            Some(seat) => Ok((seat.cluster.clone(), seat.base.clone())),
            None => Ok((load(&self.file)?, base.map(load).transpose()?)),
        }
    }

    /// What `--out` or `--plan` means for this cluster. In a fleet they name a folder.
    pub fn plan_file(&self, given: &Path) -> PathBuf {
        self.fleet_name().map_or_else(|| given.into(), |name| given.join(format!("{name}.json")))
    }

    /// What `--backup-dir` means for this cluster. In a fleet each has a folder of its own in it.
    pub fn backup_folder(&self, cluster: &Cluster, given: Option<&Path>) -> PathBuf {
        match (given, self.fleet_name()) {
            (Some(given), Some(name)) => given.join(name),
            (Some(given), None) => given.to_owned(),
            (None, _) => backups::default_folder(cluster),
        }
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
        // Two clusters of a fleet may reach one host by two addresses, and are then two holders.
        let which = self.fleet_name().map(|name| format!(" for {name}")).unwrap_or_default();
        let holder = format!("{user}@{machine}{which} (pid {pid}, since {since})");
        self.open(cluster, planning, Some(Lock { holder, timeout })).await
    }

    async fn open(
        &self,
        cluster: &Cluster,
        planning: &Planning,
        lock: Option<Lock>,
    ) -> Result<Session, Failure> {
        self.log.start(if self.seat.is_some() { "fleet" } else { cluster.name.as_str() });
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
        match (self.format, &self.seat) {
            (Format::Json, None) => self.terminal.print_json(document),
            (Format::Json, Some(_)) => {
                self.keep(|it| it.document = serde_json::to_value(document).ok());
            }
            (Format::Text | Format::Markdown, _) => self.print(&text()),
        }
    }

    pub fn show_markdown(&self, plan: &PlanDocument) {
        match &self.seat {
            None => self.terminal.print_raw(&plan.markdown(render::markdown::LIMIT)),
            Some(_) => self.keep(|it| it.plans.push(plan.clone())),
        }
    }

    /// A result for people, on stdout.
    pub fn print(&self, text: &Text) {
        match &self.seat {
            _ if text.is_empty() => {}
            None => self.terminal.print(text),
            Some(Seat { at_once: true, cluster, .. }) => {
                self.terminal.print(&render::fleet::section(cluster.name.as_str(), text.clone()));
            }
            Some(_) => self.keep(|it| _ = it.text.append(text.clone())),
        }
    }

    /// The cluster's line in a fleet's summary. The last one counts.
    pub fn summarize(&self, summary: &str) {
        self.keep(|it| it.summary = summary.trim_end_matches('.').to_owned());
    }

    /// A result that is one sentence. In a fleet it is in the summary, and only there.
    pub fn conclude(&self, label: &str, sentence: &str) {
        self.summarize(sentence);
        if self.seat.is_none() && self.format == Format::Text {
            self.print(Text::new().paragraph(0, Tone::Good, label, sentence));
        }
    }

    pub fn begin_changes(&self) {
        self.keep(|it| it.changing = true);
    }

    pub fn has_begun_changes(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| locked(&seat.results).changing)
    }

    pub fn take_results(&self) -> Results {
        let results = self.seat.as_ref().map(|seat| std::mem::take(&mut *locked(&seat.results)));
        results.unwrap_or_default()
    }

    fn keep(&self, note: impl FnOnce(&mut Results)) {
        if let Some(seat) = &self.seat {
            note(&mut locked(&seat.results));
        }
    }

    /// A path as it would be typed from the working directory.
    pub fn shorten(&self, path: &Path) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).unwrap_or(path).display().to_string()
    }

    pub fn log_path(&self) -> Option<&Path> {
        self.log.path()
    }

    pub fn report(&self, failure: &Failure) {
        tracing::error!("{}: {failure}\n{}", failure.code, failure.evidence.join("\n"));
        let log = self.log.path();
        let cluster = self.fleet_name().map(|name| format!("{name}: ")).unwrap_or_default();
        let named = Failure { message: cluster + &failure.message, ..failure.clone() };
        self.terminal.tell(&render::failure::text(&named, log));
        if self.format == Format::Json {
            self.show(&render::failure::document(failure, log), Text::new);
        }
    }
}

fn load(file: &Path, access: provision_inventory::Access) -> Result<Cluster, Failure> {
    provision_inventory::load(file, access).map_err(render::failure::of_inventory)
}
