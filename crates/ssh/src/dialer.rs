//! Reaches hosts, and holds what their connections share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::{
    sync::{Mutex, Semaphore},
    time::Instant,
};

use crate::{
    ConnectError, Environment, Host, Options, Stage, Target,
    backlog::Backlog,
    config::{Settings, Via},
    environment::Account,
    handshake::{Link, handshake},
    identity::KeyFiles,
    login::log_in,
    prompt::Prompts,
    route,
    session::Session,
    start,
};

/// `MaxStartups` counts connections that have not yet logged in, and hardened servers allow few.
const HANDSHAKES_PER_SERVER: usize = 2;
const MAX_JUMPS: usize = 8;

/// The latest attempt to reach a jump host, and when it ended.
type JumpSlot = Arc<Mutex<Option<(Result<Arc<Link>, ConnectError>, Instant)>>>;

#[derive(Clone)]
pub struct Dialer(Arc<Shared>);

struct Shared {
    options: Options,
    environment: Environment,
    account: Account,
    prompts: Prompts,
    key_files: KeyFiles,
    jumps: Mutex<HashMap<String, JumpSlot>>,
    handshakes: Mutex<HashMap<(String, u16), Arc<Semaphore>>>,
}

impl Dialer {
    pub fn new(options: Options) -> Self {
        Self::with_environment(options, Environment::current())
    }

    pub fn with_environment(options: Options, environment: Environment) -> Self {
        Self(Arc::new(Shared {
            prompts: Prompts::new(options.prompter.clone()),
            options,
            environment,
            account: Account::current(),
            key_files: KeyFiles::default(),
            jumps: Mutex::default(),
            handshakes: Mutex::default(),
        }))
    }

    /// Logs in and starts the root shell.
    pub async fn connect(&self, target: &Target) -> Result<Host, ConnectError> {
        let settings = self.settings(target, false).await?;
        let link = self.link(&settings, 0).await?;
        let channel = start::root_shell(&link, &settings, &self.0.prompts).await?;
        tracing::debug!(hop = link.hop, user = settings.user, "the root shell is ready");
        // A jump host or a proxy may hold back sshd's small answers, which pacing would wait for.
        let is_direct = matches!(settings.via, Via::Direct);
        let backlog = is_direct.then(|| Backlog::new(&link, channel.id().number()));
        let session = Session::new(channel.into_stream(), backlog);
        Ok(Host::new(self.clone(), settings, link, session))
    }

    async fn settings(
        &self,
        target: &Target,
        is_jump: bool,
    ) -> Result<Arc<Settings>, ConnectError> {
        route::check_names(target)?;
        let settings = Settings::load(target, &self.0.environment, &self.0.account).await?;
        Ok(Arc::new(Settings { is_jump, ..settings }))
    }

    /// A new connection to one hop, which is `depth` jumps before the target.
    pub(crate) fn link<'a>(
        &'a self,
        settings: &'a Arc<Settings>,
        depth: usize,
    ) -> BoxFuture<'a, Result<Arc<Link>, ConnectError>> {
        Box::pin(async move {
            let shared = &self.0;
            let jump = match &settings.via {
                Via::Jump(chain) => Some(self.jump(chain, settings, depth + 1).await?),
                Via::Direct | Via::Command(_) => None,
            };
            let server = (settings.hostname.clone(), settings.port);
            let new_gate = || Arc::new(Semaphore::new(HANDSHAKES_PER_SERVER));
            let gate =
                shared.handshakes.lock().await.entry(server).or_insert_with(new_gate).clone();
            let _permit = gate.acquire().await;

            let configured =
                settings.config.get("connecttimeout").and_then(|seconds| seconds.parse().ok());
            let limit = configured
                .filter(|seconds| *seconds > 0)
                .map_or(shared.options.connect_timeout, Duration::from_secs);
            let remember = shared.options.remember_new_keys;
            let (mut handle, room, new_key) =
                handshake(settings, jump.as_ref(), limit, remember).await?;
            log_in(&mut handle, settings, &shared.prompts, &shared.key_files).await?;

            let mut notes = jump.map(|jump| jump.notes.clone()).unwrap_or_default();
            for note in settings.unread.iter().cloned().chain(new_key) {
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
            Ok(Arc::new(Link { handle, room, hop: settings.hop(), notes }))
        })
    }

    async fn jump(
        &self,
        chain: &str,
        behind: &Settings,
        depth: usize,
    ) -> Result<Arc<Link>, ConnectError> {
        if depth > MAX_JUMPS {
            return Err(behind.error(
                Stage::Name,
                format!("the jump hosts form a loop, or a chain of more than {MAX_JUMPS}"),
                "set `ProxyJump none` for the first jump host in your SSH configuration",
            ));
        }
        let target = route::last_jump(chain, &behind.target).ok_or_else(|| {
            behind.error(
                Stage::Name,
                format!("{chain:?} is not a jump host"),
                "write [user@]host[:port], with commas between several",
            )
        })?;
        // With the depth in the key, a loop ends at the limit instead of waiting for itself.
        let key = format!("{depth} {target:?}");
        let asked = Instant::now();
        let slot = self.0.jumps.lock().await.entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        match &*slot {
            Some((Ok(link), _)) if !link.handle.is_closed() => return Ok(link.clone()),
            // Hosts that queued behind a failing attempt share its failure; later ones try anew.
            Some((Err(error), ended)) if *ended >= asked => return Err(error.clone()),
            _ => {}
        }
        let link = async { self.link(&self.settings(&target, true).await?, depth).await }.await;
        *slot = Some((link.clone(), Instant::now()));
        link
    }
}
