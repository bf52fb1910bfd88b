//! Logs in as root with a password, where authentication is on and there is no TLS.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use http::uri::PathAndQuery;
use prost::Message;
use tonic::client::Grpc;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::Channel;
use tonic_prost::ProstCodec;

use super::Client;
use crate::connection::{Connection, Effect};
use crate::{Error, ErrorKind};

/// The clients of one cluster share it, as a learner accepts a token and cannot give one out.
pub struct Login {
    password: String,

    members: Mutex<Vec<Weak<Connection>>>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Authenticate {
    #[prost(string, tag = "1")]
    user: String,
    #[prost(string, tag = "2")]
    password: String,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Authenticated {
    #[prost(string, tag = "2")]
    token: String,
}

impl Login {
    pub fn new(password: String) -> Self {
        Self { password, members: Mutex::default() }
    }

    async fn new_token(&self, own: &Connection) -> Result<String, Error> {
        let mut outcome = self.authenticate(own).await;
        if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::LearnerUnsupported) {
            let members = self.members.lock().unwrap_or_else(PoisonError::into_inner).clone();
            for member in members.iter().filter_map(Weak::upgrade) {
                outcome = self.authenticate(&member).await;
                if outcome.is_ok() {
                    break;
                }
            }
        }
        outcome
    }

    async fn authenticate(&self, member: &Connection) -> Result<String, Error> {
        let answer = member.call(Effect::Reads, |mut grpc| async move {
            let login = Authenticate { user: "root".into(), password: self.password.clone() };
            let mut request = tonic::Request::new(login);
            request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
            let path = PathAndQuery::from_static("/etcdserverpb.Auth/Authenticate");
            grpc.unary(request, path, ProstCodec::<_, Authenticated>::default()).await
        });
        Ok(answer.await?.into_inner().token)
    }
}

impl Client {
    /// The password is sent only once etcd has denied a call.
    #[must_use]
    pub fn with_login(self, login: Option<Arc<Login>>) -> Self {
        if let Some(login) = &login {
            let mut members = login.members.lock().unwrap_or_else(PoisonError::into_inner);
            members.retain(|member| member.strong_count() > 0);
            members.push(Arc::downgrade(&self.connection));
        }
        Self { login, ..self }
    }

    pub(super) async fn as_root<T, F>(
        &self,
        effect: Effect,
        send: impl Fn(Grpc<Channel>, MetadataMap) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, tonic::Status>>,
    {
        let mut token = self.token.lock().await.clone();
        let mut login = self.login.as_ref();
        let error = loop {
            let mut metadata = MetadataMap::new();
            if let Some(token) = token.as_ref().and_then(|token| token.parse().ok()) {
                metadata.insert("token", token);
            }
            let sent = self.connection.call(effect, |grpc| send(grpc, metadata.clone())).await;
            match (sent, login.take()) {
                (Ok(answer), _) => return Ok(answer),
                (Err(error), Some(login)) if error.kind == ErrorKind::Denied => {
                    // Of the calls that were denied together, one logs in.
                    let mut newest = self.token.lock().await;
                    if *newest == token {
                        match login.new_token(&self.connection).await {
                            Ok(fresh) => *newest = Some(fresh),
                            Err(error) => break error,
                        }
                    }
                    token.clone_from(&newest);
                }
                (Err(error), _) => break error,
            }
        };
        Err(Error { needs_password: self.is_plain && error.kind == ErrorKind::Denied, ..error })
    }
}
