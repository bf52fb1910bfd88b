//! Authentication: keys, then keyboard-interactive, then a password.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use provision_files::printable;
use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg};

use crate::config::Settings;
use crate::handshake::Listener;
use crate::identity::{Agent, Identity, KeyFiles, Source};
use crate::prompt::{Prompts, Purpose, TRIES};
use crate::{ConnectError, Secret, Stage, identity};

/// One reply may wait for a person to touch a token or approve a push message.
const REPLY_LIMIT: Duration = Duration::from_secs(45);

/// How many accepted steps of a login by several methods may each ask for the password anew.
const MAX_STEPS: usize = 3;

struct Login<'a> {
    handle: &'a mut Handle<Listener>,
    settings: &'a Settings,
    prompts: Option<&'a Prompts>,
    key_files: &'a KeyFiles,
    agent: Option<Agent>,
    /// Passwords refused so far. They are few, since failures can lock the account.
    sent: Vec<Secret>,
    /// What was tried or could not be, for the error message.
    story: Vec<String>,
}

/// `None` when we had nothing to send.
type Attempt = Result<Option<AuthResult>, String>;

pub(crate) async fn log_in(
    handle: &mut Handle<Listener>,
    settings: &Settings,
    prompts: &Prompts,
    key_files: &KeyFiles,
) -> Result<(), ConnectError> {
    let mut story = Vec::new();
    let (identities, agent) = identity::gather(settings, &mut story).await;
    let prompts = prompts.available(settings).then_some(prompts);
    let mut login = Login { handle, settings, prompts, key_files, agent, sent: Vec::new(), story };
    let Err(cause) = login.try_everything(identities.into()).await else { return Ok(()) };

    login.story.dedup();
    let story = if login.story.is_empty() {
        "there is no key, agent or password to offer".to_owned()
    } else {
        login.story.join("; ")
    };
    let mut hint = if login.sent.is_empty() {
        "check user and key under ssh, or give a password there; with many keys in the agent, name the right one".to_owned()
    } else {
        "check user and password under ssh".to_owned()
    };
    if settings.config.is_on("gssapiauthentication") && cause.contains("gssapi") {
        hint.push_str("; GSSAPIAuthentication is not supported");
    }
    if settings.config.is_on("controlpath") {
        hint.push_str("; connections that ssh shares through ControlPath are not used");
    }
    let message = format!("cannot log in as {}: {story} ({cause})", settings.user);
    Err(settings.error(Stage::Login, message, hint))
}

impl Login<'_> {
    async fn try_everything(&mut self, mut identities: VecDeque<Identity>) -> Result<(), String> {
        let mut methods = self.methods();
        // Nearly every server takes keys, so we save the round trip that would ask.
        let mut offered = vec![MethodKind::PublicKey];
        let mut has_asked = false;
        let mut steps = 0;
        loop {
            if identities.is_empty() {
                methods.retain(|method| *method != MethodKind::PublicKey);
            }
            let next = match methods.first() {
                Some(MethodKind::PublicKey) if !has_asked => Some(MethodKind::PublicKey),
                _ if !has_asked => Some(MethodKind::None),
                _ => methods.iter().copied().find(|method| offered.contains(method)),
            };
            let sent_before = self.sent.len();
            let result = match next {
                Some(MethodKind::PublicKey) => match identities.pop_front() {
                    Some(identity) => self.key(identity).await?,
                    None => None,
                },
                Some(MethodKind::KeyboardInteractive) => self.interactive().await?,
                Some(MethodKind::Password) => self.password().await?,
                Some(_) => Some(reply(self.handle.authenticate_none(&self.settings.user)).await?),
                None => {
                    let names: Vec<&str> = offered.iter().map(Into::into).collect();
                    return Err(format!("the server wants {}", names.join(" or ")));
                }
            };
            let asks = matches!(next, Some(MethodKind::KeyboardInteractive | MethodKind::Password));
            if asks && self.sent.len() == sent_before {
                methods.retain(|method| Some(*method) != next);
            }
            match result {
                Some(AuthResult::Success) => return Ok(()),
                // russh reports a closed connection as a failure that leaves no method.
                Some(AuthResult::Failure { remaining_methods, .. })
                    if remaining_methods.is_empty() =>
                {
                    return Err(HUNG_UP.into());
                }
                Some(AuthResult::Failure { remaining_methods, partial_success }) => {
                    if partial_success && steps < MAX_STEPS {
                        steps += 1;
                        self.sent.clear();
                        self.story =
                            vec!["the first step was accepted, but it is not enough".into()];
                    }
                    offered = remaining_methods.to_vec();
                    has_asked = true;
                }
                None => {}
            }
        }
    }

    /// The methods that the user's configuration allows, in the order to try them.
    fn methods(&self) -> Vec<MethodKind> {
        let (config, target) = (&self.settings.config, &self.settings.target);
        let can_answer = target.password.is_some() || self.prompts.is_some();
        let mut methods: Vec<MethodKind> = config
            .get("preferredauthentications")
            .unwrap_or("publickey,keyboard-interactive,password")
            .split(',')
            .filter_map(|name| name.parse().ok())
            .filter(|method| match method {
                MethodKind::PublicKey => !config.is_off("pubkeyauthentication"),
                MethodKind::Password => !config.is_off("passwordauthentication"),
                MethodKind::KeyboardInteractive => !config.is_off("kbdinteractiveauthentication"),
                _ => false,
            })
            .filter(|method| can_answer || *method == MethodKind::PublicKey)
            .collect();
        // A password that was given goes before keys that merely lie around.
        if target.password.is_some() && self.settings.chosen_keys.is_empty() {
            methods.sort_by_key(|method| *method == MethodKind::PublicKey);
        }
        methods
    }

    async fn key(&mut self, identity: Identity) -> Attempt {
        let user = &self.settings.user;
        let with = if identity.certificate.is_some() { " with its certificate" } else { "" };
        let (name, result) = match identity.source {
            Source::Agent(key) => {
                let hash = self.rsa_hash(key.algorithm()).await?;
                let Some(agent) = &mut self.agent else { return Ok(None) };
                let name = format!("{} in the agent", key.fingerprint(HashAlg::Sha256));
                let signed = async {
                    match identity.certificate {
                        Some(cert) => {
                            self.handle.authenticate_certificate_with(user, cert, hash, agent).await
                        }
                        None => {
                            self.handle.authenticate_publickey_with(user, key, hash, agent).await
                        }
                    }
                };
                (name, reply(signed).await)
            }
            Source::File(file) => {
                let key = match self.key_files.load(&file, self.prompts).await {
                    Ok(key) => key,
                    Err(problem) => {
                        self.story.push(problem);
                        return Ok(None);
                    }
                };
                let hash = self.rsa_hash(key.algorithm()).await?;
                let key = PrivateKeyWithHashAlg::new(key, hash);
                let result = match identity.certificate {
                    Some(cert) => {
                        reply(self.handle.authenticate_openssh_cert(user, key, cert)).await
                    }
                    // Signing at once saves the round trip that asks whether the key would do.
                    None => reply(self.handle.authenticate_publickey_direct(user, key)).await,
                };
                (file.display().to_string(), result)
            }
        };
        self.story.push(format!("the key {name}{with} was not accepted"));
        result.map(Some)
    }

    /// Without a hash RSA means SHA-1, which current servers refuse.
    async fn rsa_hash(&mut self, algorithm: Algorithm) -> Result<Option<HashAlg>, String> {
        if !algorithm.is_rsa() {
            return Ok(None);
        }
        Ok(reply(self.handle.best_supported_rsa_hash()).await?.unwrap_or(Some(HashAlg::Sha256)))
    }

    async fn password(&mut self) -> Attempt {
        let Some(password) = self.next_password().await else { return Ok(None) };
        let user = &self.settings.user;
        reply(self.handle.authenticate_password(user, password.expose())).await.map(Some)
    }

    async fn interactive(&mut self) -> Attempt {
        // A challenge cannot be left unanswered, so none is requested that we could not answer.
        if self.is_out_of_passwords() {
            return Ok(None);
        }
        let user = &self.settings.user;
        let mut challenge =
            reply(self.handle.authenticate_keyboard_interactive_start(user, None)).await?;
        let mut password_given = false;
        loop {
            let (instructions, questions) = match challenge {
                Challenge::Success => return Ok(Some(AuthResult::Success)),
                Challenge::Failure { remaining_methods, partial_success } => {
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
                Challenge::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
            };
            let mut answers = Vec::new();
            for question in questions {
                let text = printable(
                    format!("{instructions} {}", question.prompt).replace('\r', "").trim(),
                );
                let answer = if !password_given && asks_for_password(&question.prompt) {
                    password_given = true;
                    self.next_password().await
                } else if let Some(prompts) = self.prompts {
                    let prompt = format!("({user}@{}) {text} ", self.settings.target.host);
                    self.story.push(format!("the answer to {text:?} was not accepted"));
                    prompts.ask(prompt, question.echo).await
                } else {
                    None
                };
                let answer = answer.ok_or_else(|| format!("nobody answered {text:?}"))?;
                answers.push(answer.expose().to_owned());
            }
            challenge =
                reply(self.handle.authenticate_keyboard_interactive_respond(answers)).await?;
        }
    }

    fn is_out_of_passwords(&self) -> bool {
        self.sent.len() >= if self.settings.target.password.is_some() { 1 } else { TRIES }
    }

    async fn next_password(&mut self) -> Option<Secret> {
        if self.is_out_of_passwords() {
            return None;
        }
        let settings = self.settings;
        let password = match &settings.target.password {
            Some(given) => given.clone(),
            None => {
                let (user, host) = (settings.user.clone(), settings.target.host.clone());
                let prompt = format!("Password for {user}@{host}: ");
                let purpose = match settings.is_jump {
                    true => Purpose::Jump { user, host },
                    false => Purpose::Login { user },
                };
                self.prompts?.password(purpose, prompt, &self.sent).await?
            }
        };
        self.sent.push(password.clone());
        self.story.push("the password was not accepted".into());
        Some(password)
    }
}

const HUNG_UP: &str = "the server hung up, as it does after MaxAuthTries attempts";

async fn reply<T, E: Display>(request: impl Future<Output = Result<T, E>>) -> Result<T, String> {
    match tokio::time::timeout(REPLY_LIMIT, request).await {
        Ok(result) => result.map_err(|error| format!("the login broke off: {error}")),
        Err(_) => Err(format!("no reply within {REPLY_LIMIT:?}")),
    }
}

/// Tells the account's password from one-time codes and from a demand for a new password.
fn asks_for_password(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    let words = prompt.split([' ', ':', '(', ')']).collect::<Vec<_>>();
    words.contains(&"password")
        && !["new", "one-time", "otp", "token", "code"].iter().any(|word| words.contains(word))
}
