//! The gRPC connection that the clones of a client share.
//!
//! tonic can redial by itself, but does so in a background task that no deadline reaches, and a
//! member without a quorum leaves a handshake hanging. So the caller dials, and each tonic channel
//! gets exactly one stream.

use std::error::Error as _;
use std::future::ready;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hyper_util::rt::TokioIo;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};

use crate::error::causes;
use crate::transport::{Protocol, Transport};
use crate::{Error, ErrorKind};

/// Keeps a snapshot flowing over a slow link, and bounds the memory that it takes.
const WINDOW: u32 = 16 << 20;

/// Whether a call may be sent again when it is unknown if the first one arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    Changes,
}

#[derive(Debug, thiserror::Error)]
#[error("the member closed the connection")]
struct ClosedBeforeSending;

pub(crate) struct Connection {
    pub transport: Transport,
    channel: Mutex<Option<Channel>>,
    dialling: tokio::sync::Mutex<()>,
}

impl Connection {
    pub fn new(transport: Transport) -> Self {
        Self { transport, channel: Mutex::default(), dialling: tokio::sync::Mutex::default() }
    }

    /// Runs `send`, and once more on a new connection if the old one turns out to be dead.
    pub async fn call<T, F>(
        &self,
        effect: Effect,
        send: impl Fn(Grpc<Channel>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, tonic::Status>>,
    {
        let mut may_retry = true;
        loop {
            let (channel, reused) = self.channel().await?;
            let mut grpc = Grpc::new(channel);
            let outcome = match grpc.ready().await {
                Ok(()) => send(grpc).await,
                Err(cause) => Err(tonic::Status::from_error(cause.into())),
            };
            let status = match outcome {
                Ok(response) => return Ok(response),
                Err(status) => status,
            };
            let broke = status.source().is_some();
            let unsent = causes(&status).any(|cause| cause.is::<ClosedBeforeSending>());
            let error = Error::from(status);
            if !broke && error.kind != ErrorKind::Unreachable {
                return Err(error);
            }
            self.forget();
            if !(may_retry && reused && (unsent || effect == Effect::Reads)) {
                return Err(self.transport.explain(error).await);
            }
            may_retry = false;
        }
    }

    /// Makes the next call dial. Calls in flight keep the old connection until they end.
    pub fn forget(&self) {
        *self.slot() = None;
    }

    /// Returns a channel, and whether it was there before.
    async fn channel(&self) -> Result<(Channel, bool), Error> {
        let _dialling = self.dialling.lock().await;
        if let Some(channel) = self.slot().clone() {
            return Ok((channel, true));
        }
        let mut stream = Some(TokioIo::new(self.transport.open(Protocol::Grpc).await?));
        let connector = tower::service_fn(move |_| ready(stream.take().ok_or(ClosedBeforeSending)));
        let channel = Endpoint::from_static("http://localhost")
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(2 * WINDOW)
            .connect_with_connector_lazy(connector);
        *self.slot() = Some(channel.clone());
        Ok((channel, false))
    }

    fn slot(&self) -> MutexGuard<'_, Option<Channel>> {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
