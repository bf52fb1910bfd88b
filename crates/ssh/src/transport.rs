//! The byte stream under SSH: TCP, a channel of a jump host, or the user's `ProxyCommand`.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    process::Stdio,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::future::select_ok;
use russh::ChannelOpenFailure;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
    process::{Child, Command},
    sync::watch,
    time::{Sleep, sleep},
};

use crate::{ConnectError, Stage, config::Settings, handshake::Link};

/// russh sends no keepalives while it waits to write, so a stalled write needs its own limit.
const WRITE_STALL: Duration = Duration::from_secs(9);
/// The head start of each address of a name over the next.
const ADDRESS_STAGGER: Duration = Duration::from_millis(250);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub(crate) struct Transport {
    stream: Box<dyn Stream>,
    stalled: Option<Pin<Box<Sleep>>>,
    /// These two only have to live as long as the stream.
    _jump: Option<Arc<Link>>,
    _proxy: Option<Child>,
}

impl Transport {
    fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), stalled: None, _jump: None, _proxy: None }
    }

    pub async fn tcp(settings: &Settings) -> Result<Self, ConnectError> {
        let unresolved = |cause: String| {
            let message = format!("cannot resolve {}: {cause}", settings.hostname);
            settings.error(Stage::Name, message, "check the spelling, or give an address")
        };
        let wanted = |address: &SocketAddr| match settings.config.get("addressfamily") {
            Some("inet") => address.is_ipv4(),
            Some("inet6") => address.is_ipv6(),
            _ => true,
        };
        let attempts: Vec<_> = tokio::net::lookup_host((settings.hostname.as_str(), settings.port))
            .await
            .map_err(|error| unresolved(error.to_string()))?
            .filter(wanted)
            .zip(0..)
            .map(|(address, rank)| {
                Box::pin(async move {
                    if rank > 0 {
                        sleep(ADDRESS_STAGGER * rank).await;
                    }
                    let stream = TcpStream::connect(address).await?;
                    stream.set_nodelay(true).map(|()| stream)
                })
            })
            .collect();
        if attempts.is_empty() {
            return Err(unresolved("it has no address that AddressFamily allows".into()));
        }
        let (stream, _) = select_ok(attempts).await.map_err(|error| {
            settings.error(
                Stage::Route,
                format!("cannot connect to {} port {}: {error}", settings.hostname, settings.port),
                "check that the host is up, that sshd listens on that port and that no firewall is in the way",
            )
        })?;
        Ok(Self::new(stream))
    }

    pub async fn through(jump: &Arc<Link>, settings: &Settings) -> Result<Self, ConnectError> {
        let (host, port) = (&settings.hostname, settings.port);
        let (cause, hint) = match jump.forward(host, port).await {
            Ok(channel) => {
                return Ok(Self { _jump: Some(jump.clone()), ..Self::new(channel.into_stream()) });
            }
            Err(russh::Error::ChannelOpenFailure(
                ChannelOpenFailure::AdministrativelyProhibited,
            )) => {
                ("forbids forwarding to", "allow it there with AllowTcpForwarding and PermitOpen")
            }
            Err(russh::Error::ChannelOpenFailure(_)) => (
                "cannot connect to",
                "check that the host is up and that the jump host can resolve and reach it",
            ),
            Err(_) => ("went away while connecting to", "check the jump host, then try again"),
        };
        Err(settings.error(Stage::Route, format!("{} {cause} {host} port {port}", jump.hop), hint))
    }

    /// The command's latest complaints go to `stderr`, to explain a failed handshake.
    pub fn command(
        command: &str,
        settings: &Settings,
        stderr: watch::Sender<Vec<u8>>,
    ) -> Result<Self, ConnectError> {
        let failed = |cause: String| {
            let message = format!("cannot start the ProxyCommand: {cause}");
            settings.error(Stage::Route, message, "check it in your SSH configuration")
        };
        let shell = crate::environment::path_variable("SHELL").unwrap_or_else(|| "/bin/sh".into());
        let mut child = Command::new(shell)
            .args(["-c", &format!("exec {command}")])
            .env("HOME", &settings.home)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| failed(error.to_string()))?;
        let (Some(input), Some(output), Some(mut complaints)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(failed("it has no pipes".into()));
        };
        tokio::spawn(async move {
            let mut chunk = Vec::with_capacity(1024);
            while complaints.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
                stderr.send_modify(|kept| {
                    kept.append(&mut chunk);
                    kept.drain(..kept.len().saturating_sub(4096));
                });
            }
        });
        Ok(Self { _proxy: Some(child), ..Self::new(tokio::io::join(output, input)) })
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(result) = Pin::new(&mut self.stream).poll_write(cx, bytes) {
            self.stalled = None;
            return Poll::Ready(result);
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(WRITE_STALL))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
