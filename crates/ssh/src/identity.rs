//! The keys we can offer, from files and from the agent, in the order to offer them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use russh::keys::{
    Certificate, PrivateKey, PublicKey,
    agent::{AgentIdentity, client::AgentClient},
    decode_secret_key,
    ssh_key::public::KeyData,
};
use tokio::{net::UnixStream, sync::Mutex};

use crate::{
    Secret,
    config::Settings,
    prompt::{Prompts, TRIES},
};

pub(crate) type Agent = AgentClient<UnixStream>;

#[derive(Clone)]
pub(crate) enum Source {
    Agent(PublicKey),
    File(PathBuf),
}

pub(crate) struct Identity {
    pub source: Source,
    pub certificate: Option<Certificate>,
}

/// Chosen keys come first, because a full agent can use up the server's `MaxAuthTries`.
/// Whatever goes wrong on the way is added to `problems`, for the message if the login fails.
pub(crate) async fn gather(
    settings: &Settings,
    problems: &mut Vec<String>,
) -> (Vec<Identity>, Option<Agent>) {
    let (agent, held) = match &settings.agent {
        Some(socket) => match ask_agent(socket).await {
            Some((agent, held)) => (Some(agent), held),
            None => {
                problems.push(format!("the agent at {} does not answer", socket.display()));
                (None, Vec::new())
            }
        },
        None => (None, Vec::new()),
    };
    let mut certificates: Vec<_> =
        settings.certificates.iter().filter_map(|file| read_certificate(file)).collect();
    let mut in_agent = Vec::new();
    for identity in held {
        let key = identity.public_key().key_data().clone();
        if !in_agent.contains(&key) {
            in_agent.push(key);
        }
        if let AgentIdentity::Certificate { certificate, .. } = identity {
            certificates.push(certificate);
        }
    }

    let mut keys: Vec<(Source, Option<KeyData>)> = Vec::new();
    let mut last = Vec::new();
    let chosen = settings.chosen_keys.iter().map(|file| (file, true));
    for (file, is_chosen) in chosen.chain(settings.default_keys.iter().map(|file| (file, false))) {
        let public = public_half(file);
        certificates.extend(read_certificate(&with_suffix(file, "-cert.pub")));
        if let Some(at) = in_agent.iter().position(|key| Some(key) == public.as_ref()) {
            keys.push((Source::Agent(in_agent.remove(at).into()), public));
        } else if is_chosen {
            keys.push((Source::File(file.clone()), public));
        } else if file.exists() {
            last.push((Source::File(file.clone()), public));
        }
    }
    if !settings.config.is_on("identitiesonly") {
        keys.extend(in_agent.into_iter().map(|key| (Source::Agent(key.clone().into()), Some(key))));
    }

    let mut identities = Vec::new();
    for (source, public) in keys.into_iter().chain(last) {
        let fits =
            |certificate: &mut Certificate| Some(certificate.public_key()) == public.as_ref();
        for certificate in certificates.extract_if(.., fits) {
            identities.push(Identity { source: source.clone(), certificate: Some(certificate) });
        }
        identities.push(Identity { source, certificate: None });
    }
    (identities, agent)
}

async fn ask_agent(socket: &Path) -> Option<(Agent, Vec<AgentIdentity>)> {
    let ask = async {
        let mut agent = AgentClient::connect_uds(socket).await.ok()?;
        let held = agent.request_identities().await.ok()?;
        Some((agent, held))
    };
    tokio::time::timeout(Duration::from_secs(10), ask).await.ok()?
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn read_certificate(file: &Path) -> Option<Certificate> {
    Certificate::from_openssh(provision_files::read_text(file).ok()?.trim()).ok()
}

/// OpenSSH's format shows the public key without the passphrase. `IdentityFile` may also name a
/// public key, to pick one of the agent's.
fn public_half(file: &Path) -> Option<KeyData> {
    let text = provision_files::read_text(file).unwrap_or_default();
    let public = |text: &str| PublicKey::from_openssh(text.trim()).ok();
    let key = PrivateKey::from_openssh(&text)
        .map(|key| key.public_key().clone())
        .ok()
        .or_else(|| public(&text))
        .or_else(|| public(&provision_files::read_text(&with_suffix(file, ".pub")).ok()?))
        .or_else(|| Some(decode_secret_key(&text, None).ok()?.public_key().clone()))?;
    Some(key.key_data().clone())
}

/// Private keys, each read and decrypted once however many hosts want it.
#[derive(Default)]
pub(crate) struct KeyFiles(Mutex<HashMap<PathBuf, Result<Arc<PrivateKey>, String>>>);

impl KeyFiles {
    pub async fn load(
        &self,
        file: &Path,
        prompts: Option<&Prompts>,
    ) -> Result<Arc<PrivateKey>, String> {
        let mut loaded = self.0.lock().await;
        if let Some(key) = loaded.get(file) {
            return key.clone();
        }
        let key = read_key(file, prompts).await.map(Arc::new);
        let key = key.map_err(|problem| format!("the key {} {problem}", file.display()));
        // A host under BatchMode must not keep the others from asking for the passphrase.
        if key.is_ok() || prompts.is_some() {
            loaded.insert(file.to_owned(), key.clone());
        }
        key
    }
}

async fn read_key(file: &Path, prompts: Option<&Prompts>) -> Result<PrivateKey, String> {
    let text =
        provision_files::read_text(file).map_err(|error| format!("cannot be read: {error}"))?;
    match decode_secret_key(&text, None) {
        Ok(key) if key.algorithm().as_str().starts_with("sk-") => {
            return Err("is on a security key, which works only through the agent".into());
        }
        Ok(key) => return Ok(key),
        Err(russh::keys::Error::KeyIsEncrypted) => {}
        Err(_) if text.contains("ENCRYPTED") => {}
        Err(error) => return Err(format!("is not a usable private key ({error})")),
    }
    let missing = || "needs a passphrase (add it to the agent with ssh-add)".to_owned();
    let prompts = prompts.ok_or_else(missing)?;
    for _ in 0..TRIES {
        let answer = prompts.ask(format!("Passphrase for {}: ", file.display()), false).await;
        let passphrase: Secret =
            answer.filter(|answer| !answer.expose().is_empty()).ok_or_else(missing)?;
        let text = text.clone();
        let decrypt = move || decode_secret_key(&text, Some(passphrase.expose()));
        if let Ok(Ok(key)) = tokio::task::spawn_blocking(decrypt).await {
            return Ok(key);
        }
    }
    Err("was not opened by the passphrase given".into())
}
