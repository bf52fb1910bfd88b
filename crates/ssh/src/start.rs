//! Gets past the login shell and sudo.

use std::time::Duration;

use memchr::memmem;
use russh::{Channel, ChannelMsg, Pty, client::Msg};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    ConnectError, Secret, Stage,
    config::Settings,
    error::excerpt,
    frame::random_id,
    handshake::Link,
    prompt::{Prompts, Purpose, TRIES},
    quote,
};

pub(crate) const RUNNER: &str = include_str!("runner.sh");

const CLEAN_SHELL: &str = "/usr/bin/env -i LC_ALL=C \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin /bin/sh -c";

/// Runs one block from stdin and reads no further, as a shell left to read for itself would.
const RUN_BLOCK: &str = r#"eval "$(dd bs=8192 count=1 iflag=fullblock status=none)""#;
const BLOCK: usize = 8192;
const _: () = assert!(RUNNER.len() + 256 < BLOCK);

/// A login can be slow for reasons that heal: PAM and sudo both wait out DNS and D-Bus timeouts.
const START_LIMIT: Duration = Duration::from_secs(30);

/// A terminal that passes every byte unchanged.
const RAW: [Pty; 14] = [
    Pty::ECHO,
    Pty::ECHONL,
    Pty::ICANON,
    Pty::ICRNL,
    Pty::IEXTEN,
    Pty::IGNCR,
    Pty::INLCR,
    Pty::ISIG,
    Pty::ISTRIP,
    Pty::IUCLC,
    Pty::IXOFF,
    Pty::IXON,
    Pty::OPOST,
    Pty::PARMRK,
];

/// All that the login shell ever sees. With no backslash, `!` or newline inside the single quotes,
/// it means the same to Bourne shells, fish and csh.
pub(crate) fn command_line() -> String {
    format!("exec {CLEAN_SHELL} '{RUN_BLOCK}'")
}

pub(crate) fn block(script: &str) -> Vec<u8> {
    let mut block = script.as_bytes().to_vec();
    block.resize(BLOCK, b'\n');
    block
}

/// A session channel on which we still wait for a sign from our own script.
pub(crate) struct Starting {
    pub channel: Channel<Msg>,
    heard: Vec<u8>,
}

pub(crate) enum Silence {
    Ended,
    TimedOut,
}

impl Starting {
    /// Sends the command line and `script` without waiting in between.
    pub async fn open(link: &Link, script: &str, terminal: bool) -> Result<Self, russh::Error> {
        let channel = link.handle.channel_open_session().await?;
        if terminal {
            channel.request_pty(false, "dumb", 80, 24, 0, 0, &RAW.map(|mode| (mode, 0))).await?;
        }
        channel.exec(true, command_line()).await?;
        channel.data_bytes(block(script)).await?;
        Ok(Self { channel, heard: Vec::new() })
    }

    /// Waits for one of `signs`, and returns it with what was said before it.
    pub async fn wait_for<'a>(&mut self, signs: &[&'a str]) -> Result<(&'a str, String), Silence> {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            let found = |sign: &&'a str| Some((memmem::find(&self.heard, sign.as_bytes())?, *sign));
            if let Some((at, sign)) = signs.iter().filter_map(found).min() {
                let before: Vec<u8> = self.heard.drain(..at).collect();
                self.heard.drain(..sign.len());
                return Ok((sign, excerpt(&before)));
            }
            self.heard.drain(..self.heard.len().saturating_sub(4096));
            match timeout_at(deadline, self.channel.wait()).await.map_err(|_| Silence::TimedOut)? {
                Some(ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. }) => {
                    self.heard.extend_from_slice(&data);
                }
                None | Some(ChannelMsg::Close | ChannelMsg::Failure) => return Err(Silence::Ended),
                Some(_) => {}
            }
        }
    }

    pub fn explain(&self, silence: &Silence) -> String {
        match (silence, excerpt(&self.heard)) {
            (Silence::Ended, said) if said.is_empty() => "it ended without a word".into(),
            (Silence::Ended, said) => said,
            (Silence::TimedOut, said) if said.is_empty() => format!("silence for {START_LIMIT:?}"),
            (Silence::TimedOut, said) => format!("silence for {START_LIMIT:?} after: {said}"),
        }
    }
}

/// A word to wait for, and a command that prints it. sudo quotes our command when it refuses, so
/// the command does not contain the word.
pub(crate) fn sign() -> (String, String) {
    let id = random_id();
    (format!("<{id}>"), format!("printf '<%s>' {id}"))
}

/// Returns a channel with `runner.sh` at the other end, running as root.
pub(crate) async fn root_shell(
    link: &Link,
    settings: &Settings,
    prompts: &Prompts,
) -> Result<Channel<Msg>, ConnectError> {
    if settings.user == "root" {
        return Ok(past_login_shell(link, settings, RUNNER, false).await?.channel);
    }
    match sudo(link, settings, prompts, false).await {
        Err(error) if error.stage == Stage::Sudo && wants_terminal(&error.message) => {
            sudo(link, settings, prompts, true).await
        }
        result => result,
    }
}

fn wants_terminal(message: &str) -> bool {
    message.contains("must have a tty")
}

async fn past_login_shell(
    link: &Link,
    settings: &Settings,
    script: &str,
    terminal: bool,
) -> Result<Starting, ConnectError> {
    let failed = |cause: String| {
        settings.error(
            Stage::Login,
            format!("logged in as {}, but cannot start /bin/sh: {cause}", settings.user),
            "the account needs a working shell and no forced command, and its start-up files must not read stdin or start another shell",
        )
    };
    let (started, say_started) = sign();
    // Everything goes to stdout from here on, to keep sudo's words in order with our signs.
    let script = format!("exec 2>&1; {say_started}; {script}");
    let mut tries = 0;
    let mut starting = loop {
        match Starting::open(link, &script, terminal).await {
            Ok(starting) => break starting,
            // Under MaxSessions 1, a session that has just ended still counts for a moment.
            Err(russh::Error::ChannelOpenFailure(_)) if tries < 5 => {
                tries += 1;
                sleep(Duration::from_millis(20) * tries).await;
            }
            Err(error) => return Err(failed(error.to_string())),
        }
    };
    match starting.wait_for(&[&started]).await {
        Ok(_) => Ok(starting),
        Err(silence) => Err(failed(starting.explain(&silence))),
    }
}

async fn sudo(
    link: &Link,
    settings: &Settings,
    prompts: &Prompts,
    terminal: bool,
) -> Result<Channel<Msg>, ConnectError> {
    let user = &settings.user;
    let given = &settings.target.sudo_password;
    let (is_root, say_root) = sign();
    let asks = random_id();
    let as_root = if terminal {
        // sudo may put a terminal of its own in between. And bash, which may be /bin/sh, reads
        // ahead on a terminal, so the runner gets a pipe.
        format!("stty raw -echo -iexten && {say_root} && cat | /bin/sh -c {}", quote(RUN_BLOCK))
    } else {
        format!("{say_root}; {RUN_BLOCK}")
    };
    // A prompt left unanswered can count as a failed login, so sudo may ask only if we can answer.
    let can_answer = given.is_some() || prompts.available(settings);
    let flags = if can_answer { format!("-S -p {asks}") } else { "-n".to_owned() };
    let script = format!("exec sudo {flags} -- {CLEAN_SHELL} {}", quote(&as_root));
    let mut starting = past_login_shell(link, settings, &script, terminal).await?;

    let failed = |message: String, hint: &str| settings.error(Stage::Sudo, message, hint);
    let lost = |_| failed("the connection was lost while sudo ran".into(), "try again");
    let no_password = || {
        let hint = "give sudo_password under ssh, allow this user NOPASSWD, or log in as root";
        failed(format!("sudo wants a password from {user}"), hint)
    };
    let wrong_password = || {
        failed(
            format!("sudo did not accept the password of {user}"),
            "check sudo_password under ssh",
        )
    };
    let mut sent: Vec<Secret> = Vec::new();
    loop {
        let password = match starting.wait_for(&[&is_root, &asks]).await {
            Ok((sign, _)) if sign == is_root => break,
            Ok(_) if sent.len() >= if given.is_some() { 1 } else { TRIES } => {
                return Err(wrong_password());
            }
            Ok(_) => match given {
                Some(password) => password.clone(),
                None => {
                    let prompt = format!("sudo password for {user}@{}: ", settings.target.host);
                    let purpose = Purpose::Sudo { user: user.clone() };
                    prompts.password(purpose, prompt, &sent).await.ok_or_else(no_password)?
                }
            },
            Err(silence) => {
                let said = starting.explain(&silence);
                let hint = if said.contains("incorrect password") {
                    return Err(wrong_password());
                } else if said.contains("password is required")
                    || said.contains("authentication is required")
                {
                    return Err(no_password());
                } else if wants_terminal(&said) {
                    "sudoers has requiretty and sshd gives no terminal: lift one of the two for this user"
                } else if said.contains("sudo: not found") {
                    "install sudo on the host, or log in as root"
                } else {
                    "allow this user to run any command as root in sudoers, or log in as root"
                };
                return Err(failed(format!("sudo did not make {user} root: {said}"), hint));
            }
        };
        // What follows a line break would be read by the root shell.
        if password.expose().contains(['\n', '\r']) {
            let hint = "sudo cannot read such a password; check sudo_password under ssh";
            return Err(failed("the sudo password has a line break".into(), hint));
        }
        starting.channel.data_bytes(format!("{}\n", password.expose())).await.map_err(lost)?;
        sent.push(password);
    }
    // Sent any earlier, sudo could have taken this for the password. It needs no answer, so the
    // first script follows in the same round trip.
    starting.channel.data_bytes(block(RUNNER)).await.map_err(lost)?;
    Ok(starting.channel)
}
