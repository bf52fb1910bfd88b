//! From a byte stream to an encrypted connection with a server whose key we trust.

use std::sync::Arc;
use std::time::Duration;

use provision_files::printable;
use russh::client::{Handle, Msg};
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use russh::{Channel, ChannelId, Preferred, cipher, client, kex};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::backlog::Room;
use crate::config::{Settings, Via};
use crate::error::excerpt;
use crate::host_key::{Accepted, Trust, same_type};
use crate::transport::Transport;
use crate::{ConnectError, Stage};

/// A connection that has logged in.
pub(crate) struct Link {
    pub handle: Handle<Listener>,
    pub room: Room,
    pub hop: String,
    pub notes: Vec<String>,
}

impl Link {
    pub async fn forward(&self, host: &str, port: u16) -> Result<Channel<Msg>, russh::Error> {
        self.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await
    }
}

/// Hears what the server says outside any channel's data.
pub(crate) struct Listener {
    settings: Arc<Settings>,
    trust: Arc<Trust>,
    accepted: watch::Sender<Accepted>,
    room: watch::Sender<Option<(u32, u32)>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Ssh(#[from] russh::Error),
    #[error("{0}")]
    HostKey(ConnectError, Algorithm),
    #[error(transparent)]
    Route(#[from] ConnectError),
}

impl client::Handler for Listener {
    type Error = Failure;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        let algorithm = match key {
            PublicKeyOrCertificate::PublicKey { key, .. } => key.algorithm(),
            PublicKeyOrCertificate::Certificate(certificate) => certificate.algorithm(),
        };
        let accepted = self.trust.check(&self.settings, key);
        self.accepted.send_replace(accepted.map_err(|error| Failure::HostKey(error, algorithm))?);
        Ok(true)
    }

    async fn window_adjusted(
        &mut self,
        channel: ChannelId,
        room: u32,
        session: &mut client::Session,
    ) -> Result<(), Failure> {
        // Other servers have other windows, and other times to tell of them.
        if session.remote_sshid().starts_with(b"SSH-2.0-OpenSSH") {
            self.room.send_replace(Some((channel.number(), room)));
        }
        Ok(())
    }
}

/// Connects and exchanges keys, trying again while the server drops us as `MaxStartups` does.
/// Returns a note too if the host key was new.
pub(crate) async fn handshake(
    settings: &Arc<Settings>,
    jump: Option<&Arc<Link>>,
    limit: Duration,
    remember_new_keys: bool,
) -> Result<(Handle<Listener>, Room, Option<String>), ConnectError> {
    let trust = Arc::new(Trust::load(settings)?);
    let deadline = Instant::now() + limit;
    let mut preferred = algorithms(settings, &trust);
    let mut pause = Duration::from_millis(50);
    let mut wrong_key = None;
    loop {
        let (accepted, verdict) = watch::channel(Accepted::Known);
        let (stderr, mut proxy_said) = watch::channel(Vec::new());
        let (room, told_room) = watch::channel(None);
        let listener =
            Listener { settings: settings.clone(), trust: trust.clone(), accepted, room };
        let attempt = async {
            let transport = match (jump, &settings.via) {
                (Some(jump), _) => Transport::through(jump, settings).await?,
                (None, Via::Command(command)) => Transport::command(command, settings, stderr)?,
                (None, _) => Transport::tcp(settings).await?,
            };
            client::connect_stream(config(preferred.clone()), transport, listener).await
        };
        let cause = match timeout_at(deadline, attempt).await {
            Ok(Ok(handle)) => {
                let note = match &*verdict.borrow() {
                    Accepted::New(key) => Some(trust.remember(settings, key, remember_new_keys)),
                    Accepted::Known => None,
                };
                return Ok((handle, told_room, note));
            }
            Ok(Err(Failure::HostKey(error, presented))) if trust.may_mean_another_type() => {
                preferred.key.to_mut().retain(|other| !same_type(other, &presented));
                wrong_key.get_or_insert(error);
                continue;
            }
            Ok(Err(Failure::HostKey(error, _) | Failure::Route(error))) => return Err(error),
            Ok(Err(Failure::Ssh(cause))) => Some(cause),
            Err(_) => None,
        };

        // The last words of a ProxyCommand may arrive just after its end of file.
        let _ = timeout(Duration::from_millis(200), proxy_said.wait_for(|_| false)).await;
        let proxy_said = excerpt(&proxy_said.borrow());
        let (message, hint) = match cause {
            Some(russh::Error::NoCommonAlgo { kind, theirs, .. }) => (
                format!(
                    "no {kind:?} algorithm in common; it offers {}",
                    printable(&theirs.join(","))
                ),
                "enable a current algorithm in its sshd_config, or allow one of these in your SSH configuration",
            ),
            _ if !proxy_said.is_empty() => (
                format!(
                    "no SSH server answered through the ProxyCommand, which said: {proxy_said}"
                ),
                "check the ProxyCommand in your SSH configuration",
            ),
            None => (
                format!("no answer from an SSH server within {limit:?}"),
                "check the address and port, that the host is up and that no firewall is in the way",
            ),
            Some(cause) if is_drop(&cause) && Instant::now() + pause * 2 < deadline => {
                tracing::debug!(hop = settings.hop(), %cause, "dropped before the key exchange");
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_secs(1));
                continue;
            }
            Some(cause) => (
                format!("the SSH handshake failed: {cause}"),
                "check that this port is sshd's, and look at its log for MaxStartups or a ban",
            ),
        };
        return Err(wrong_key.unwrap_or_else(|| settings.error(Stage::Route, message, hint)));
    }
}

fn is_drop(error: &russh::Error) -> bool {
    matches!(error, russh::Error::IO(_) | russh::Error::Disconnect | russh::Error::HUP)
}

fn config(preferred: Preferred) -> Arc<client::Config> {
    Arc::new(client::Config {
        preferred,
        window_size: 16 << 20,
        // A channel that is not being read stalls the whole connection once this many packets wait.
        channel_buffer_size: 1024,
        keepalive_interval: Some(Duration::from_secs(2)),
        keepalive_max: 3,
        ..client::Config::default()
    })
}

/// Our algorithms, fastest first, less those that the user's configuration rules out.
fn algorithms(settings: &Settings, trust: &Trust) -> Preferred {
    let config = &settings.config;
    let mut kex = vec![
        kex::CURVE25519,
        kex::CURVE25519_PRE_RFC_8731,
        kex::MLKEM768X25519_SHA256,
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
        kex::DH_G14_SHA256,
        kex::DH_G16_SHA512,
        kex::DH_GEX_SHA256,
        kex::DH_G18_SHA512,
    ];
    kex.retain(|name| config.allows("kexalgorithms", name.as_ref()));
    kex.extend([kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT]);

    let mut cipher = vec![
        cipher::AES_128_GCM,
        cipher::AES_256_GCM,
        cipher::CHACHA20_POLY1305,
        cipher::AES_256_CTR,
        cipher::AES_192_CTR,
        cipher::AES_128_CTR,
    ];
    cipher.retain(|name| config.allows("ciphers", name.as_ref()));

    let mut mac = Preferred::DEFAULT.mac.into_owned();
    mac.retain(|name| config.allows("macs", name.as_ref()));

    let mut key = Preferred::DEFAULT.key.into_owned();
    let mut certificates = if trust.expects_certificate() { key.clone() } else { Vec::new() };
    certificates.retain(|name| config.allows("hostkeyalgorithms", &name.to_certificate_type()));
    key.retain(|name| config.allows("hostkeyalgorithms", name.as_str()));
    key.sort_by_key(|name| !trust.expects(name));

    Preferred {
        kex: kex.into(),
        key: key.into(),
        host_key_certificates: certificates.into(),
        cipher: cipher.into(),
        mac: mac.into(),
        ..Preferred::DEFAULT
    }
}
