//! The calls we make to one member.

mod auth;
mod edit;
mod keys;
mod login;
mod scan;
mod watch;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, Either};
use http::uri::PathAndQuery;
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tonic::metadata::MetadataValue;
use tonic_prost::ProstCodec;

use crate::connection::{Connection, Effect};
use crate::proto::{self, Empty};
use crate::snapshot::Verifier;
use crate::transport::{Protocol, Transport};
use crate::{
    Alarm, AlarmKind, Credentials, Dial, Downgrade, Error, ErrorKind, HashKv, Member, SnapshotInfo,
    Status,
};

pub use auth::{Access, AuthChange, Grant};
pub use login::Login;
pub use watch::Watch;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(2);
const LARGEST_PAGE: usize = 16 << 20;
const LARGEST_MESSAGE: usize = 48 << 20;

/// A method's path, and what it needs and does.
#[derive(Clone, Copy)]
enum Rpc {
    /// Answered from the member's own state.
    Local(&'static str),
    /// Reads through raft.
    Read(&'static str),
    Change(&'static str),
}

/// A client of one member. It dials at the first call, and its clones share the connection.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    deadline: Duration,
    is_plain: bool,
    login: Option<Arc<Login>>,
    /// It is not shared: a member that is sent one from before a restore waits for ever.
    token: Arc<tokio::sync::Mutex<Option<String>>>,
}

impl Client {
    /// Without credentials the client speaks plain HTTP.
    pub fn new(dial: Dial, credentials: Option<&Credentials>) -> Result<Self, Error> {
        let connection = Arc::new(Connection::new(Transport::new(dial, credentials)?));
        Ok(Self {
            connection,
            deadline: DEFAULT_DEADLINE,
            is_plain: credentials.is_none(),
            login: None,
            token: Arc::default(),
        })
    }

    /// A clone with another limit for each call, dialling included.
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub async fn status(&self) -> Result<Status, Error> {
        let rpc = Rpc::Local("/etcdserverpb.Maintenance/Status");
        self.call::<_, proto::StatusResponse>(rpc, Empty {}).await?.try_into()
    }

    /// The list as this member knows it, which needs no quorum and so may be stale.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        let rpc = Rpc::Local("/etcdserverpb.Cluster/MemberList");
        let list: proto::MemberListResponse = self.call(rpc, Empty {}).await?;
        Ok(list.members.into_iter().map(Member::from).collect())
    }

    /// Succeeds only if this member is in touch with a quorum and has caught up with it.
    pub async fn linearizable_read(&self) -> Result<(), Error> {
        match self.revision().await {
            // etcd checks permissions after it has heard from the quorum.
            Err(error) if error.kind == ErrorKind::Denied && !error.needs_password => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// The revision once this member has applied all that the cluster had committed when it was asked.
    pub async fn revision(&self) -> Result<i64, Error> {
        let request =
            proto::RangeRequest { key: b"health".to_vec(), count_only: true, ..Default::default() };
        let found: proto::RangeResponse =
            self.call(Rpc::Read("/etcdserverpb.KV/Range"), request).await?;
        Ok(found.header.unwrap_or_default().revision)
    }

    pub async fn alarms(&self) -> Result<Vec<Alarm>, Error> {
        let request =
            proto::AlarmRequest { action: proto::ALARM_GET, member_id: 0, alarm: proto::ALARM_ANY };
        let list: proto::AlarmResponse =
            self.call(Rpc::Read("/etcdserverpb.Maintenance/Alarm"), request).await?;
        list.alarms.into_iter().map(Alarm::try_from).collect()
    }

    pub async fn disarm(&self, alarm: &Alarm) -> Result<(), Error> {
        let request = proto::AlarmRequest {
            action: proto::ALARM_DEACTIVATE,
            member_id: alarm.member_id,
            alarm: match alarm.kind {
                AlarmKind::NoSpace => proto::ALARM_NOSPACE,
                AlarmKind::Corrupt => proto::ALARM_CORRUPT,
            },
        };
        self.send(Rpc::Change("/etcdserverpb.Maintenance/Alarm"), request).await
    }

    /// Returns the learner's ID, and all members including it.
    pub async fn add_learner(&self, peer_url: &str) -> Result<(u64, Vec<Member>), Error> {
        let request =
            proto::MemberAddRequest { peer_urls: vec![peer_url.into()], is_learner: true };
        let added: proto::MemberAddResponse =
            self.call(Rpc::Change("/etcdserverpb.Cluster/MemberAdd"), request).await?;
        let learner = added
            .member
            .ok_or_else(|| Error::new(ErrorKind::Other, "etcd did not name the added member"))?;
        Ok((learner.id, added.members.into_iter().map(Member::from).collect()))
    }

    pub async fn promote(&self, id: u64) -> Result<(), Error> {
        let rpc = Rpc::Change("/etcdserverpb.Cluster/MemberPromote");
        self.send(rpc, proto::MemberRequest { id }).await
    }

    pub async fn remove_member(&self, id: u64) -> Result<(), Error> {
        let rpc = Rpc::Change("/etcdserverpb.Cluster/MemberRemove");
        self.send(rpc, proto::MemberRequest { id }).await
    }

    /// Only for voters: before 3.5.31 and 3.6.12, an update marks a learner as a voter.
    pub async fn update_member(&self, id: u64, peer_url: &str) -> Result<(), Error> {
        let request = proto::MemberUpdateRequest { id, peer_urls: vec![peer_url.into()] };
        self.send(Rpc::Change("/etcdserverpb.Cluster/MemberUpdate"), request).await
    }

    /// Only the leader accepts this.
    pub async fn move_leader(&self, id: u64) -> Result<(), Error> {
        let rpc = Rpc::Change("/etcdserverpb.Maintenance/MoveLeader");
        self.send(rpc, proto::MemberRequest { id }).await
    }

    /// For 3.6 and later. 3.5 carries out `Enable` and `Cancel`, but never answers them.
    pub async fn downgrade(&self, downgrade: Downgrade) -> Result<(), Error> {
        let (action, version) = match downgrade {
            Downgrade::Validate(version) => (proto::DOWNGRADE_VALIDATE, version),
            Downgrade::Enable(version) => (proto::DOWNGRADE_ENABLE, version),
            Downgrade::Cancel => (proto::DOWNGRADE_CANCEL, String::new()),
        };
        let rpc = Rpc::Change("/etcdserverpb.Maintenance/Downgrade");
        self.send(rpc, proto::DowngradeRequest { action, version }).await
    }

    pub async fn auth_enabled(&self) -> Result<bool, Error> {
        // AuthStatus goes through the raft log, and a member on 3.4 panics on that entry at every
        // start. How a nameless login is turned away tells the same, and writes nothing.
        let login = Rpc::Read("/etcdserverpb.Auth/Authenticate");
        let ask = async { self.exchange::<_, Empty>(login, Empty {}).await.map(|_| true) };
        match self.in_time(ask).await {
            Err(error) if error.kind == ErrorKind::Denied => Ok(true),
            Err(error) if error.message.contains("authentication is not enabled") => Ok(false),
            outcome => outcome,
        }
    }

    /// Hashes the keys up to a revision. Zero means the latest.
    pub async fn hash_kv(&self, revision: i64) -> Result<HashKv, Error> {
        let rpc = Rpc::Local("/etcdserverpb.Maintenance/HashKV");
        let proto::HashKvResponse { header, hash, compact_revision } =
            self.call(rpc, proto::HashKvRequest { revision }).await?;
        Ok(HashKv { hash, current_revision: header.unwrap_or_default().revision, compact_revision })
    }

    /// Streams this member's database into `sink` and flushes it. After an error, discard the sink.
    ///
    /// `progress` gets the bytes done and the total. The deadline counts from the last progress.
    pub async fn snapshot(
        &self,
        mut sink: impl AsyncWrite + Unpin + Send,
        mut progress: impl FnMut(u64, u64) + Send,
    ) -> Result<SnapshotInfo, Error> {
        let start = self.as_root(Effect::Reads, |mut grpc, metadata| async move {
            let path = PathAndQuery::from_static("/etcdserverpb.Maintenance/Snapshot");
            let codec = ProstCodec::<Empty, proto::SnapshotResponse>::default();
            let request = tonic::Request::from_parts(metadata, Default::default(), Empty {});
            grpc.server_streaming(request, path, codec).await
        });
        let mut stream = self.in_time(start).await?.into_inner();
        let mut verifier = Verifier::default();
        while let Some(part) = self.in_time(async { Ok(stream.message().await?) }).await? {
            self.store(sink.write_all(&part.blob)).await?;
            let (done, total) = verifier.take(&part);
            progress(done, total);
        }
        self.store(sink.flush()).await?;
        verifier.finish()
    }

    /// The body of a page on the client port, such as `/version` or `/metrics`.
    pub async fn get(&self, path: &str) -> Result<String, Error> {
        let failed = |cause: &dyn fmt::Display| {
            Error::new(ErrorKind::Other, format!("GET {path} failed: {cause}"))
        };
        let request = http::Request::get(path)
            .header(http::header::HOST, "localhost")
            .body(String::new())
            .map_err(|cause| failed(&cause))?;
        let transport = &self.connection.transport;
        let fetch = async {
            match http_exchange(transport.open(Protocol::Http1).await?, request).await {
                Ok(response) => Ok(response),
                Err(error) => Err(transport.explain(error).await),
            }
        };
        let (code, body) = self.in_time(fetch).await?;
        if code.is_success() {
            return Ok(body);
        }
        Err(failed(&format_args!("{code}: {body:.200}")))
    }

    /// The DER form of the certificate that the member presents now. It must pass verification.
    pub async fn served_certificate(&self) -> Result<Vec<u8>, Error> {
        self.in_time(self.connection.transport.served_certificate()).await
    }

    async fn send(&self, rpc: Rpc, request: impl Message + Clone + 'static) -> Result<(), Error> {
        self.call(rpc, request).await.map(|Empty {}| ())
    }

    async fn call<Q, R>(&self, rpc: Rpc, request: Q) -> Result<R, Error>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        self.in_time(self.exchange(rpc, request)).await
    }

    async fn exchange<Q, R>(&self, rpc: Rpc, request: Q) -> Result<R, Error>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        let (path, effect) = match rpc {
            Rpc::Local(path) | Rpc::Read(path) => (path, Effect::Reads),
            Rpc::Change(path) => (path, Effect::Changes),
        };
        let response = self.as_root(effect, |grpc, metadata| {
            let mut grpc = grpc.max_decoding_message_size(LARGEST_MESSAGE);
            let mut request =
                tonic::Request::from_parts(metadata, Default::default(), request.clone());
            if !matches!(rpc, Rpc::Local(_)) {
                // With this, a member that has no leader says so at once instead of timing out.
                request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
            }
            let path = PathAndQuery::from_static(path);
            async move { grpc.unary(request, path, ProstCodec::<Q, R>::default()).await }
        });
        Ok(response.await?.into_inner())
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::time::timeout(self.deadline, work).await.unwrap_or_else(|_| {
            // A link that died silently looks the same as a slow member.
            self.connection.forget();
            Err(Error::new(ErrorKind::Timeout, format!("no answer within {:.1?}", self.deadline)))
        })
    }

    async fn store(&self, write: impl Future<Output = std::io::Result<()>>) -> Result<(), Error> {
        let (kind, cause) = match tokio::time::timeout(self.deadline, write).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(cause)) => (ErrorKind::Other, cause.to_string()),
            Err(_) => (ErrorKind::Timeout, format!("no progress within {:.1?}", self.deadline)),
        };
        Err(Error::new(kind, format!("cannot write the snapshot: {cause}")))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}

/// Drives the connection in this future rather than in a task, so that it ends with the deadline.
async fn http_exchange(
    stream: Box<dyn crate::Stream>,
    request: http::Request<String>,
) -> Result<(http::StatusCode, String), Error> {
    const FAILED: &str = "the connection failed";
    let broken = |cause: hyper::Error| Error::transport(FAILED, &cause);
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
    let response = pin!(async {
        let response = sender.send_request(request).await.map_err(broken)?;
        let code = response.status();
        let body = Limited::new(response.into_body(), LARGEST_PAGE).collect().await;
        let body = body.map_err(|cause| Error::transport(FAILED, &*cause))?.to_bytes();
        Ok((code, String::from_utf8_lossy(&body).into_owned()))
    });
    // The finished connection must be dropped, or a request that it never took would wait forever.
    match future::select(response, Box::pin(async move { connection.await.ok() })).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((_, response)) => response.await,
    }
}
