//! Users, roles and the switch for authentication.

use prost::Message;

use super::{Client, Rpc};
use crate::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Access {
    Read = 0,
    Write = 1,
    ReadWrite = 2,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Grant {
    #[prost(enumeration = "Access", tag = "1")]
    pub access: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub start: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub end: Vec<u8>,
}

/// It may hold a password, and so has no `Debug`.
#[derive(Clone, Copy)]
pub enum AuthChange<'a> {
    Enable,
    Disable,
    AddUser { user: &'a str, password: &'a str },
    SetPassword { user: &'a str, password: &'a str },
    DeleteUser { user: &'a str },
    GrantRole { user: &'a str, role: &'a str },
    RevokeRole { user: &'a str, role: &'a str },
    AddRole { role: &'a str },
    DeleteRole { role: &'a str },
    Grant { role: &'a str, grant: &'a Grant },
    Revoke { role: &'a str, start: &'a [u8], end: &'a [u8] },
}

/// On the wire, every request here is up to three strings of bytes, a nested message being one.
#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Words {
    #[prost(bytes = "vec", tag = "1")]
    first: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    second: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    third: Vec<u8>,
}

#[derive(Clone, Message)]
struct Names {
    #[prost(string, repeated, tag = "2")]
    names: Vec<String>,
}

#[derive(Clone, Message)]
struct Grants {
    #[prost(message, repeated, tag = "2")]
    grants: Vec<Grant>,
}

fn words(words: &[&[u8]]) -> Words {
    let word = |index: usize| words.get(index).map_or_else(Vec::new, |word| word.to_vec());
    Words { first: word(0), second: word(1), third: word(2) }
}

macro_rules! auth {
    ($method:literal) => {
        concat!("/etcdserverpb.Auth/", $method)
    };
}

impl Client {
    pub async fn users(&self) -> Result<Vec<String>, Error> {
        Ok(self.call::<_, Names>(Rpc::Read(auth!("UserList")), words(&[])).await?.names)
    }

    pub async fn roles(&self) -> Result<Vec<String>, Error> {
        Ok(self.call::<_, Names>(Rpc::Read(auth!("RoleList")), words(&[])).await?.names)
    }

    pub async fn roles_of(&self, user: &str) -> Result<Vec<String>, Error> {
        Ok(self
            .call::<_, Names>(Rpc::Read(auth!("UserGet")), words(&[user.as_bytes()]))
            .await?
            .names)
    }

    pub async fn grants_of(&self, role: &str) -> Result<Vec<Grant>, Error> {
        Ok(self
            .call::<_, Grants>(Rpc::Read(auth!("RoleGet")), words(&[role.as_bytes()]))
            .await?
            .grants)
    }

    /// etcd can tell only while authentication is on. `None` is for a user that was made without a
    /// password, and so can never have one.
    pub async fn password_matches(
        &self,
        user: &str,
        password: &str,
    ) -> Result<Option<bool>, Error> {
        let request = words(&[user.as_bytes(), password.as_bytes()]);
        match self.send(Rpc::Read(auth!("Authenticate")), request).await {
            Err(error) if error.message.contains("no password user") => Ok(None),
            Err(error) if error.kind == ErrorKind::Denied => Ok(Some(false)),
            outcome => outcome.map(|()| Some(true)),
        }
    }

    pub async fn change_auth(&self, change: AuthChange<'_>) -> Result<(), Error> {
        let texts =
            |texts: &[&str]| words(&texts.iter().map(|text| text.as_bytes()).collect::<Vec<_>>());
        let (method, request) = match change {
            AuthChange::Enable => (auth!("AuthEnable"), texts(&[])),
            AuthChange::Disable => (auth!("AuthDisable"), texts(&[])),
            AuthChange::AddUser { user, password } => (auth!("UserAdd"), texts(&[user, password])),
            AuthChange::SetPassword { user, password } => {
                (auth!("UserChangePassword"), texts(&[user, password]))
            }
            AuthChange::DeleteUser { user } => (auth!("UserDelete"), texts(&[user])),
            AuthChange::GrantRole { user, role } => (auth!("UserGrantRole"), texts(&[user, role])),
            AuthChange::RevokeRole { user, role } => {
                (auth!("UserRevokeRole"), texts(&[user, role]))
            }
            AuthChange::AddRole { role } => (auth!("RoleAdd"), texts(&[role])),
            AuthChange::DeleteRole { role } => (auth!("RoleDelete"), texts(&[role])),
            AuthChange::Grant { role, grant } => {
                (auth!("RoleGrantPermission"), words(&[role.as_bytes(), &grant.encode_to_vec()]))
            }
            AuthChange::Revoke { role, start, end } => {
                (auth!("RoleRevokePermission"), words(&[role.as_bytes(), start, end]))
            }
        };
        self.send(Rpc::Change(method), request).await
    }
}
