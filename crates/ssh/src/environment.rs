//! The local user's surroundings.

use std::path::{Path, PathBuf};
use std::process::Command;

use uzers::os::unix::UserExt;

/// Where the user's SSH files and agent are.
#[derive(Clone, Debug)]
pub struct Environment {
    pub home: PathBuf,
    pub agent: Option<PathBuf>,
}

impl Environment {
    /// Takes `HOME` and `SSH_AUTH_SOCK` from this process.
    pub fn current() -> Self {
        Self {
            home: std::env::home_dir().unwrap_or_else(|| "/".into()),
            agent: path_variable("SSH_AUTH_SOCK"),
        }
    }

    pub(crate) fn expand_tilde(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.home.join(rest))
    }
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The local user as the password database has it, which is all that `ssh` looks at.
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub home: Option<PathBuf>,
}

impl Account {
    pub fn current() -> Self {
        let uid = uzers::get_current_uid();
        match uzers::get_user_by_uid(uid) {
            Some(user) => Self {
                name: user.name().to_string_lossy().into_owned(),
                uid,
                home: Some(user.home_dir().to_owned()),
            },
            None => Self::by_getent(uid).unwrap_or_else(|| Self {
                name: std::env::var("USER").unwrap_or_default(),
                uid,
                home: None,
            }),
        }
    }

    /// A static binary reads only `/etc/passwd`, where `ssh` also knows the accounts of LDAP.
    fn by_getent(uid: u32) -> Option<Self> {
        let entry = Command::new("getent").args(["passwd", &uid.to_string()]).output().ok()?.stdout;
        let entry = String::from_utf8(entry).ok()?;
        let mut fields = entry.split(':');
        Some(Self { name: fields.next()?.into(), uid, home: Some(fields.nth(4)?.into()) })
    }
}
