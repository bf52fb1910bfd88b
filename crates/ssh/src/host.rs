//! A host that we are logged in to.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use russh::{ChannelOpenFailure, Disconnect};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};

use crate::{
    Dialer, InputPace, Output, RunError, Tunnel, TunnelError, config::Settings, handshake::Link,
    session::Session,
};

const UNLOCK_LIMIT: Duration = Duration::from_secs(10);
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct LockRequest {
    /// An absolute path on the host. The file and its folder are made if they are missing.
    pub path: String,
    /// One line for whoever finds the lock busy.
    pub holder: String,
    pub wait: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockBusy {
    pub holder: String,
}

/// One connection and one root shell, shared by all clones.
///
/// Scripts run one at a time, each in a subshell of that shell. A script that timed out, or whose
/// future was dropped, still runs to its end, and later ones wait for it on their own deadlines.
#[derive(Clone)]
pub struct Host(Arc<Connected>);

struct Connected {
    dialer: Dialer,
    settings: Arc<Settings>,
    link: Arc<Link>,
    session: Session,
    may_hold_lock: AtomicBool,
}

impl Host {
    pub(crate) fn new(
        dialer: Dialer,
        settings: Arc<Settings>,
        link: Arc<Link>,
        session: Session,
    ) -> Self {
        Self(Arc::new(Connected { dialer, settings, link, session, may_hold_lock: false.into() }))
    }

    pub fn login_user(&self) -> &str {
        &self.0.settings.user
    }

    /// What the user should hear of: a newly accepted key, a configuration that was not read.
    pub fn notes(&self) -> &[String] {
        &self.0.link.notes
    }

    pub async fn run(&self, script: &str, deadline: Duration) -> Result<Output, RunError> {
        self.0.session.run(script, deadline).await
    }

    /// Measures the link, which takes up to a few round trips.
    pub async fn is_slow_to_reach(&self) -> bool {
        crate::uplink::is_slow(&self.0.link).await
    }

    /// Streams `len` bytes, or else all, to the script's stdin. The deadline counts from the last
    /// progress. If the input is cut off the script sees an early end, so it must check.
    pub async fn run_with_input(
        &self,
        script: &str,
        pace: InputPace,
        input: impl AsyncRead + Unpin + Send,
        len: impl Into<Option<u64>>,
        deadline: Duration,
    ) -> Result<Output, RunError> {
        self.0.session.run_with_input(script, pace, input, len, deadline).await
    }

    /// Writes stdout to `sink` as it comes. After the connection ends, writing to stdout fails on
    /// the host, so that a command that follows a log does not run for ever.
    pub async fn run_streaming(
        &self,
        script: &str,
        sink: impl AsyncWrite + Unpin + Send,
        idle: Option<Duration>,
    ) -> Result<Output, RunError> {
        self.0.session.run_streaming(script, sink, idle).await
    }

    /// Takes the lock, keeps it, and runs the script. The wait for the lock is added to the
    /// deadline. A host holds one lock at a time: asking for another path lets go of the first.
    pub async fn run_locked(
        &self,
        lock: &LockRequest,
        script: &str,
        deadline: Duration,
    ) -> Result<Result<Output, LockBusy>, RunError> {
        self.0.may_hold_lock.store(true, Relaxed);
        self.0.session.run_locked(lock, script, deadline).await
    }

    pub async fn unlock(&self) -> Result<(), RunError> {
        self.0.session.unlock(UNLOCK_LIMIT).await
    }

    /// Connects to `host` and `port` as seen from this host.
    pub async fn tunnel(&self, host: &str, port: u16) -> Result<Tunnel, TunnelError> {
        let Connected { dialer, settings, link, .. } = &*self.0;
        match link.forward(host, port).await {
            Ok(channel) => return Ok(Tunnel::new(channel, link.clone())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                let address = format!("{host} port {port}");
                let cause = "connection refused, or no route".into();
                return Err(TunnelError::Refused { address, cause });
            }
            Err(russh::Error::ChannelOpenFailure(_)) => {}
            Err(_) => return Err(TunnelError::Lost),
        }
        if let Some(tunnel) = Tunnel::relayed(link.clone(), host, port).await? {
            return Ok(tunnel);
        }
        let second = dialer.link(settings, 0).await.map_err(TunnelError::SecondConnection)?;
        let tunnel = Tunnel::relayed(second, host, port).await?;
        tunnel.ok_or_else(|| TunnelError::NoRelay("sshd refused the session".into()))
    }

    pub fn is_alive(&self) -> bool {
        self.0.session.is_alive() && !self.0.link.handle.is_closed()
    }

    /// Releases the lock and disconnects. A script that is still running after a few seconds is
    /// left to finish, and keeps the lock until then.
    pub async fn close(&self) {
        let Connected { session, link, may_hold_lock, .. } = &*self.0;
        // Failures are of no interest: the lock also goes with the shell.
        if may_hold_lock.load(Relaxed) {
            let _ = timeout(CLOSE_LIMIT, self.unlock()).await;
        }
        session.end();
        session.ended().await;
        let goodbye = link.handle.disconnect(Disconnect::ByApplication, "", "");
        let _ = timeout(CLOSE_LIMIT, goodbye).await;
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.0.link.hop).finish()
    }
}
