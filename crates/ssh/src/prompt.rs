//! Questions for the user: one at a time, and not the same one for every host.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Mutex;

use crate::{Secret, config::Settings};

/// Asks the person at the terminal. It may block. `None` declines to answer.
pub trait Prompter: Send + Sync {
    fn ask(&self, prompt: &str, echo: bool) -> Option<String>;
}

/// How often a person may mistype.
pub(crate) const TRIES: usize = 3;

/// What a password is for. One that was typed is tried again for the same purpose.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Login {
        user: String,
    },
    /// A jump host is often run by other people than the hosts behind it, so it shares nothing.
    Jump {
        user: String,
        host: String,
    },
    Sudo {
        user: String,
    },
}

pub(crate) struct Prompts {
    prompter: Option<Arc<dyn Prompter>>,
    terminal: Arc<Mutex<()>>,
    passwords: Mutex<HashMap<Purpose, Option<Secret>>>,
}

impl Prompts {
    pub fn new(prompter: Option<Arc<dyn Prompter>>) -> Self {
        Self { prompter, terminal: Arc::default(), passwords: Mutex::default() }
    }

    pub fn available(&self, settings: &Settings) -> bool {
        self.prompter.is_some() && settings.may_prompt()
    }

    /// Asks for something that is not reused, such as a one-time code.
    pub async fn ask(&self, prompt: String, echo: bool) -> Option<Secret> {
        let prompter = self.prompter.clone()?;
        // The guard goes with the thread, which outlives this future if that is dropped.
        let terminal = self.terminal.clone().lock_owned().await;
        let asked = tokio::task::spawn_blocking(move || {
            let _terminal = terminal;
            prompter.ask(&prompt, echo)
        });
        asked.await.ok().flatten().map(Secret::new)
    }

    /// The password last typed for this purpose, or a new one if this host has `rejected` that.
    pub async fn password(
        &self,
        purpose: Purpose,
        prompt: String,
        rejected: &[Secret],
    ) -> Option<Secret> {
        let mut passwords = self.passwords.lock().await;
        match passwords.get(&purpose) {
            Some(Some(password)) if rejected.contains(password) => {}
            Some(answer) => return answer.clone(),
            None => {}
        }
        let answer = self.ask(prompt, false).await;
        passwords.insert(purpose, answer.clone());
        answer
    }
}
