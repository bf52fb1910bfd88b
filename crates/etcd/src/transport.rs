//! Byte streams to one member's client port, with TLS where the member has it.

use std::sync::Arc;
use std::{fmt, io};

use futures::future::BoxFuture;
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Error, ErrorKind};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Opens a new stream to the member. The future is dropped when a deadline passes.
pub type Dial = Arc<dyn Fn() -> BoxFuture<'static, io::Result<Box<dyn Stream>>> + Send + Sync>;

#[derive(Clone)]
pub struct Credentials {
    pub trust_pem: String,
    pub cert_pem: String,
    pub key_pem: String,
    /// The DNS name or IP address that the member's certificate must hold, whatever is dialled.
    pub server_name: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Grpc,
    Http1,
}

pub(crate) struct Transport {
    dial: Dial,
    tls: Option<Tls>,
}

struct Tls {
    config: ClientConfig,
    server_name: ServerName<'static>,
}

impl Transport {
    pub fn new(dial: Dial, credentials: Option<&Credentials>) -> Result<Self, Error> {
        Ok(Self { dial, tls: credentials.map(Tls::new).transpose()? })
    }

    pub async fn open(&self, protocol: Protocol) -> Result<Box<dyn Stream>, Error> {
        match &self.tls {
            Some(tls) => Ok(Box::new(tls.handshake(self.dial().await?, protocol).await?)),
            None => self.dial().await,
        }
    }

    pub async fn served_certificate(&self) -> Result<Vec<u8>, Error> {
        let none = || Error::new(ErrorKind::Other, "the member serves no certificate");
        let tls = self.tls.as_ref().ok_or_else(none)?;
        let stream = tls.handshake(self.dial().await?, Protocol::Grpc).await?;
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        leaf.map(|leaf| leaf.to_vec()).ok_or_else(none)
    }

    /// Looks behind a connection that broke after its handshake.
    ///
    /// In TLS 1.3 a server refuses a client's certificate after the client is done, and the alert
    /// races with our request: often only a broken pipe is left of it. On a connection that sends
    /// nothing, the first thing to arrive is either that alert or HTTP/2's greeting.
    pub async fn explain(&self, error: Error) -> Error {
        if self.tls.is_none() || error.kind != ErrorKind::Unreachable {
            return error;
        }
        let listen = async {
            let mut stream = self.open(Protocol::Grpc).await?;
            stream.read_u8().await.map_err(|cause| Error::transport("cannot read", &cause))
        };
        listen.await.err().filter(|cause| cause.kind == ErrorKind::Tls).unwrap_or(error)
    }

    async fn dial(&self) -> Result<Box<dyn Stream>, Error> {
        (self.dial)()
            .await
            .map_err(|cause| Error::new(ErrorKind::Unreachable, format!("cannot connect: {cause}")))
    }
}

impl Tls {
    fn new(credentials: &Credentials) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for ca in certificates(&credentials.trust_pem, "the trusted CA")? {
            roots.add(ca).map_err(|cause| unusable("the trusted CA", cause))?;
        }
        let chain = certificates(&credentials.cert_pem, "the client certificate")?;
        // The parser's error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(credentials.key_pem.as_bytes())
            .map_err(|_| unusable("the client key", "it is not a private key in PEM form"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_root_certificates(roots).with_client_auth_cert(chain, key)
            })
            .map_err(|cause| unusable("the client certificate with its key", cause))?;
        // A resumed session would show the certificate from before a renewal.
        config.resumption = Resumption::disabled();
        let name = &credentials.server_name;
        let server_name = ServerName::try_from(name.trim_matches(['[', ']']).to_owned())
            .map_err(|cause| unusable(&format!("the server name {name:?}"), cause))?;
        Ok(Self { config, server_name })
    }

    async fn handshake(
        &self,
        stream: Box<dyn Stream>,
        protocol: Protocol,
    ) -> Result<TlsStream<Box<dyn Stream>>, Error> {
        let mut config = self.config.clone();
        config.alpn_protocols = match protocol {
            Protocol::Grpc => vec![b"h2".to_vec()],
            Protocol::Http1 => Vec::new(),
        };
        TlsConnector::from(Arc::new(config))
            .connect(self.server_name.clone(), stream)
            .await
            .map_err(|cause| Error::transport("the TLS handshake was cut off", &cause))
    }
}

fn certificates(pem: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| unusable(what, "it is not a certificate in PEM form"))
}

fn unusable(what: &str, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Tls, format!("cannot use {what}: {cause}"))
}
