//! The settings for one hop: the caller's, then the user's as `ssh -G` reports them, then defaults.

use std::{
    collections::HashMap,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::process::Command;

use crate::{
    ConnectError, Environment, HostKeys, Stage, Target,
    environment::{Account, path_variable},
    error::excerpt,
};

const DEFAULT_KEYS: [&str; 3] = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"];

/// Options that change whom we reach or trust, or how we log in, and that we do not implement.
const UNSUPPORTED: [&str; 7] = [
    "BindAddress",
    "BindInterface",
    "HostbasedAuthentication",
    "KnownHostsCommand",
    "PKCS11Provider",
    "ProxyUseFdpass",
    "VerifyHostKeyDNS",
];

/// The output of `ssh -G`: lower-case option names, some of them repeated.
#[derive(Default)]
pub(crate) struct UserConfig(HashMap<String, Vec<String>>);

impl UserConfig {
    fn parse(text: &str) -> Self {
        let mut config = Self::default();
        for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            config.0.entry(name.to_lowercase()).or_default().push(value.to_owned());
        }
        config
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.get(name).into_iter().flatten().map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn is_off(&self, name: &str) -> bool {
        matches!(self.get(name), Some("no" | "false" | "none"))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some() && !self.is_off(name)
    }

    fn unless_none(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| *value != "none")
    }

    /// Whether a comma-separated option has `item`. An option that is not set allows everything.
    pub fn allows(&self, name: &str, item: &str) -> bool {
        self.get(name).is_none_or(|list| list.split(',').any(|allowed| allowed == item))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Via {
    Direct,
    Jump(String),
    Command(String),
}

pub(crate) struct Settings {
    pub target: Target,
    pub is_jump: bool,
    pub home: PathBuf,
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub via: Via,
    /// Keys that someone chose for this host, as opposed to OpenSSH's default file names.
    pub chosen_keys: Vec<PathBuf>,
    pub default_keys: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
    pub agent: Option<PathBuf>,
    /// New keys are written to the first.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub revoked_keys: Option<PathBuf>,
    pub host_keys: HostKeys,
    pub config: UserConfig,
    /// The options that have no effect, for the hint of a login that fails.
    pub notes: Vec<String>,
    /// Why the user's configuration was passed over, which they hear of even if the login works.
    pub unread: Option<String>,
}

impl Settings {
    pub async fn load(
        target: &Target,
        environment: &Environment,
        account: &Account,
    ) -> Result<Self, ConnectError> {
        let file = environment.home.join(".ssh/config");
        let mut ssh = Command::new("ssh");
        ssh.arg("-G").env("HOME", &environment.home).stdin(Stdio::null()).kill_on_drop(true);
        // ssh finds its configuration through the password database. Naming a file also turns the
        // system-wide one off, so we name it only when HOME is somewhere else.
        if account.home.as_ref() != Some(&environment.home) {
            ssh.arg("-F").arg(if file.exists() { &file } else { Path::new("/dev/null") });
        }
        if let Some(user) = &target.user {
            ssh.args(["-l", user]);
        }
        if let Some(port) = target.port {
            ssh.args(["-p", &port.to_string()]);
        }
        ssh.args(["--", &target.host]);

        let failed = |cause: String| ConnectError {
            stage: Stage::Name,
            hop: target.host.clone(),
            message: format!("cannot read the SSH configuration: {cause}"),
            hint: format!("make `ssh -G {}` work", target.host),
        };
        let unread = match tokio::time::timeout(Duration::from_secs(60), ssh.output()).await {
            Ok(Ok(output)) if output.status.success() => {
                let config = UserConfig::parse(&String::from_utf8_lossy(&output.stdout));
                return Ok(Self::merge(target, config, environment, account));
            }
            // ssh refuses to start under a uid with no account, as is common in containers.
            Ok(Ok(_)) if account.home.is_none() => "ssh does not run without a local account",
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => "ssh is not installed",
            Ok(Ok(output)) => return Err(failed(excerpt(&output.stderr))),
            Ok(Err(error)) => return Err(failed(error.to_string())),
            Err(_) => return Err(failed("ssh -G did not finish".into())),
        };
        let mut settings = Self::merge(target, UserConfig::default(), environment, account);
        settings.unread =
            file.exists().then(|| format!("{} was not read: {unread}", file.display()));
        settings.notes.extend(settings.unread.clone());
        Ok(settings)
    }

    fn merge(
        target: &Target,
        config: UserConfig,
        environment: &Environment,
        account: &Account,
    ) -> Self {
        let hostname = config.get("hostname").unwrap_or(&target.host).to_owned();
        let port = target.port.or_else(|| config.get("port")?.parse().ok()).unwrap_or(22);
        let user =
            target.user.as_deref().or(config.get("user")).unwrap_or(&account.name).to_owned();
        let local_host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let tokens = [
            ('%', "%"),
            ('d', &environment.home.to_string_lossy()),
            ('h', &hostname),
            ('i', &account.uid.to_string()),
            ('k', config.get("hostkeyalias").unwrap_or(&target.host)),
            ('L', local_host.trim().split('.').next().unwrap_or_default()),
            ('l', local_host.trim()),
            ('n', &target.host),
            ('p', &port.to_string()),
            ('r', &user),
            ('u', &account.name),
        ];
        let path = |text: &str| {
            environment.expand_tilde(expand_variables(&expand_tokens(text, &tokens)).as_ref())
        };
        // In some options ssh -G has already expanded the tilde, to the account's home. That looks
        // the same as a path written out in full, so we go by where the file is.
        let rehomed = |text: &str| {
            let path = path(text);
            let rest = account.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            match rest.map(|rest| (rest.starts_with(".ssh"), environment.home.join(rest))) {
                Some((is_standard, moved)) if is_standard || moved.exists() => moved,
                _ => path,
            }
        };
        let files = |name: &str, default: &str| match config.get(name).unwrap_or(default) {
            "none" => Vec::new(),
            list => split_paths(list).iter().map(|file| rehomed(file)).collect(),
        };

        let via = match (target.jump.as_deref(), config.unless_none("proxycommand")) {
            (Some("none"), _) => Via::Direct,
            (Some(chain), _) => Via::Jump(chain.to_owned()),
            (None, Some(command)) => Via::Command(expand_tokens(command, &tokens)),
            (None, None) => config
                .unless_none("proxyjump")
                .map_or(Via::Direct, |chain| Via::Jump(expand_tokens(chain, &tokens))),
        };

        let listed: Vec<_> = config.all("identityfile").collect();
        let mut chosen_keys: Vec<_> =
            target.key.iter().map(|key| environment.expand_tilde(key)).collect();
        let mut default_keys = Vec::new();
        if listed.is_empty() || DEFAULT_KEYS.iter().all(|key| listed.contains(key)) {
            let extra = listed.iter().filter(|key| !DEFAULT_KEYS.contains(key));
            if target.key.is_none() {
                default_keys.extend(DEFAULT_KEYS.iter().chain(extra).map(|key| path(key)));
            }
        } else {
            chosen_keys.extend(listed.iter().filter(|key| **key != "none").map(|key| path(key)));
        }

        let agent = match config.get("identityagent") {
            None | Some("SSH_AUTH_SOCK" | "$SSH_AUTH_SOCK") => environment.agent.clone(),
            Some("none") => None,
            Some(socket) => match socket.strip_prefix('$').filter(|name| !name.starts_with('{')) {
                Some(name) => path_variable(name),
                None => Some(rehomed(socket)),
            },
        };

        let mut notes: Vec<_> = UNSUPPORTED
            .iter()
            .filter(|option| config.is_on(&option.to_lowercase()))
            .map(|option| format!("the SSH option {option} is not supported and has no effect"))
            .collect();
        let host_keys = match (target.host_keys, config.get("stricthostkeychecking")) {
            (Some(policy), _) => policy,
            (None, Some("accept-new")) => HostKeys::AcceptNew,
            (None, Some("no" | "false" | "off")) => {
                notes.push("StrictHostKeyChecking no is taken as accept-new".into());
                HostKeys::AcceptNew
            }
            (None, _) => HostKeys::Strict,
        };

        Self {
            target: target.clone(),
            is_jump: false,
            home: environment.home.clone(),
            via,
            chosen_keys,
            default_keys,
            certificates: config.all("certificatefile").map(path).collect(),
            agent,
            user_known_hosts: match &target.known_hosts {
                Some(file) => vec![environment.expand_tilde(file)],
                None => files("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2"),
            },
            global_known_hosts: files("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"),
            revoked_keys: config.unless_none("revokedhostkeys").map(rehomed),
            host_keys,
            notes,
            unread: None,
            port,
            hostname: hostname.clone(),
            user: user.clone(),
            config,
        }
    }

    /// The hop as messages name it.
    pub fn hop(&self) -> String {
        let role = if self.is_jump { "jump host " } else { "" };
        match self.port {
            22 => format!("{role}{}", self.target.host),
            port => format!("{role}{} port {port}", self.target.host),
        }
    }

    pub fn error(
        &self,
        stage: Stage,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> ConnectError {
        // An option that we could not honour may be the very reason why ssh works and we do not.
        let hint = self.notes.iter().fold(hint.into(), |hint, note| format!("{hint}; {note}"));
        ConnectError { stage, hop: self.hop(), message: message.into(), hint }
    }

    pub fn may_prompt(&self) -> bool {
        !self.config.is_on("batchmode")
    }
}

fn expand_tokens(text: &str, tokens: &[(char, &str)]) -> String {
    let mut expanded = String::new();
    let mut rest = text.chars().peekable();
    while let Some(c) = rest.next() {
        match tokens.iter().find(|(token, _)| c == '%' && rest.peek() == Some(token)) {
            Some((_, value)) => {
                expanded.push_str(value);
                rest.next();
            }
            None => expanded.push(c),
        }
    }
    expanded
}

fn expand_variables(text: &str) -> String {
    let expanded = text.split_once("${").and_then(|(before, rest)| {
        let (name, after) = rest.split_once('}')?;
        Some(format!("{before}{}{}", std::env::var(name).ok()?, expand_variables(after)))
    });
    expanded.unwrap_or_else(|| text.to_owned())
}

/// `ssh -G` joins paths with spaces and quotes nothing, so a word that cannot start an absolute
/// path is taken to continue the one before it.
fn split_paths(list: &str) -> Vec<String> {
    let mut paths: Vec<String> = Vec::new();
    for word in list.split(' ') {
        match paths.last_mut() {
            Some(last) if !word.starts_with(['/', '~', '%', '$', '.']) => {
                last.push(' ');
                last.push_str(word);
            }
            _ => paths.push(word.to_owned()),
        }
    }
    paths
}

#[cfg(test)]
mod tests;
