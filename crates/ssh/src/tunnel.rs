//! TCP connections made from the host's side.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use russh::{Channel, ChannelStream, client::Msg};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{TunnelError, frame::random_id, handshake::Link, quote, start::Starting};

const RELAY: &str = include_str!("relay.sh");

/// Read it or drop it: tens of megabytes of unread data stall the host's whole connection.
/// Through the relay, shutting down the writing side ends the reading side too.
pub struct Tunnel {
    stream: ChannelStream<Msg>,
    _link: Arc<Link>,
}

impl Tunnel {
    pub(crate) fn new(channel: Channel<Msg>, link: Arc<Link>) -> Self {
        Self { stream: channel.into_stream(), _link: link }
    }

    /// Connects through bash on the host. Returns `None` if sshd allows no further session.
    pub(crate) async fn relayed(
        link: Arc<Link>,
        host: &str,
        port: u16,
    ) -> Result<Option<Self>, TunnelError> {
        let (connected, refused) = (random_id(), random_id());
        let script = format!(
            "exec bash --norc -c {} relay {} {port} {connected} {refused}",
            quote(RELAY),
            quote(host),
        );
        let mut starting = match Starting::open(&link, &script, false).await {
            Ok(starting) => starting,
            Err(russh::Error::ChannelOpenFailure(_)) => return Ok(None),
            Err(_) => return Err(TunnelError::Lost),
        };
        match starting.wait_for(&[&connected, &refused]).await {
            Ok((sign, _)) if sign == connected => {
                starting.channel.data_bytes("\n").await.map_err(|_| TunnelError::Lost)?;
                Ok(Some(Self::new(starting.channel, link)))
            }
            Ok((_, said)) => {
                let cause = said.rsplit(": ").next().unwrap_or_default().to_owned();
                Err(TunnelError::Refused { address: format!("{host} port {port}"), cause })
            }
            Err(_) if link.handle.is_closed() => Err(TunnelError::Lost),
            Err(silence) => Err(TunnelError::NoRelay(starting.explain(&silence))),
        }
    }
}

impl std::fmt::Debug for Tunnel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tunnel").finish_non_exhaustive()
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
