//! Questions for the person at the terminal: one at a time, with the screen kept still.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use console::Term;
use provision_engine::Prompter;
use provision_files::printable;

use super::screen::Screen;
use super::{Text, locked};

/// How the prompts for lasting secrets start. Each goes on to name its key file or its account and
/// host, so an answer that is used again goes nowhere new. A one-time code is not among them.
const LASTING: [&str; 3] = ["Passphrase for ", "Password for ", "sudo password for "];

type Answers = BTreeMap<String, String>;

/// One cluster's access to the keyboard.
pub(super) struct Keyboard {
    screen: Arc<Screen>,
    /// The latest answers in the whole run. Whoever holds this lock has the keyboard.
    typed: Arc<Mutex<Answers>>,
    /// Those that this cluster has had. If it asks again, they were wrong.
    tried: Mutex<Answers>,
}

impl Keyboard {
    pub fn new(screen: Arc<Screen>) -> Self {
        Self { screen, typed: Arc::default(), tried: Mutex::default() }
    }

    pub fn share(&self) -> Self {
        Self { screen: self.screen.clone(), typed: self.typed.clone(), tried: Mutex::default() }
    }

    /// Nothing comes between `preface` and the question.
    pub fn confirm(&self, preface: &Text, question: &str) -> Option<String> {
        let _turn = locked(&self.typed);
        self.read(preface, question, true)
    }

    fn secret(&self, prompt: &str, read: impl FnOnce() -> Option<String>) -> Option<String> {
        let mut typed = locked(&self.typed);
        if !LASTING.iter().any(|start| prompt.starts_with(start)) {
            return read();
        }
        let mut tried = locked(&self.tried);
        let untried = typed.get(prompt).filter(|answer| tried.get(prompt) != Some(answer));
        let answer = untried.cloned().or_else(read)?;
        typed.insert(prompt.to_owned(), answer.clone());
        tried.insert(prompt.to_owned(), answer.clone());
        Some(answer)
    }

    fn read(&self, preface: &Text, prompt: &str, echo: bool) -> Option<String> {
        let term = Term::stderr();
        self.screen.hold();
        let page = preface.render(&term, console::colors_enabled_stderr()) + &printable(prompt);
        let answer = term.write_str(&page).ok().and_then(|()| match echo {
            true => io::stdin().lines().next()?.ok(),
            false => term.read_secure_line().ok(),
        });
        self.screen.release();
        answer
    }
}

impl Prompter for Keyboard {
    fn ask(&self, prompt: &str, echo: bool) -> Option<String> {
        self.secret(prompt, || self.read(&Text::new(), prompt, echo))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_share_a_passphrase_until_it_fails_and_never_a_code() {
        let one = Keyboard::new(Arc::new(Screen::new(false)));
        let other = one.share();
        let ask = |who: &Keyboard, prompt, typed: &str| who.secret(prompt, || Some(typed.into()));
        let key = "Passphrase for id: ";
        assert_eq!(ask(&one, key, "typo").unwrap(), "typo");
        assert_eq!(ask(&other, key, "unasked").unwrap(), "typo");
        assert_eq!(ask(&one, key, "right").unwrap(), "right");
        assert_eq!(ask(&other, key, "unasked").unwrap(), "right");
        assert_eq!(ask(&other, "Passphrase for another: ", "its own").unwrap(), "its own");

        let code = "(ops@bastion) Code: ";
        assert_eq!(ask(&one, code, "1").unwrap(), "1");
        assert_eq!(ask(&other, code, "2").unwrap(), "2");
    }
}
