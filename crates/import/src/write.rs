//! From a [`Draft`] to the text of an inventory.

use std::fmt::Display;
use std::path::Path;

use provision_files::printable;
use provision_inventory::name::is_made_of;
use provision_inventory::{Access, SecretRef};
use serde::Serialize;

use crate::{Draft, Member, Remark, RemarkKind, Value, settings};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    pub text: String,
    /// What is to do comes first. The text has them all as comments.
    pub remarks: Vec<Remark>,
    /// Empty if the text is a valid inventory.
    pub faults: Vec<Fault>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// In the written text, counted from 1.
    pub line: usize,
    pub message: String,
}

/// Keys with their values as YAML.
type Pairs = Vec<(String, Value<String>)>;

const BLANK: &str = "  # fill in";
const WIDTH: usize = 100;

impl Draft {
    pub fn write(&self) -> Written {
        let mut remarks = self.remarks.clone();
        let mut to_do = |message: &str| {
            remarks.push(Remark { kind: RemarkKind::ToDo, message: message.to_owned() });
        };
        if self.name.known().is_none() {
            to_do("choose the cluster's `name`, or import again with --name");
        }
        if self.version.known().is_none() {
            to_do(
                "import again with --etcd-version and what `etcd --version` prints on a member; \
                 the settings are then checked against that version and completed for it",
            );
        }
        let body = self.body(&mut remarks);

        let mut seen = std::collections::BTreeSet::new();
        remarks.iter_mut().for_each(|remark| remark.message = printable(&remark.message));
        remarks.retain(|remark| seen.insert(remark.message.clone()));
        remarks.sort_by_key(|remark| remark.kind);
        let mut text = comment(&format!("Imported from {}.", printable(&self.origin)));
        for remark in &remarks {
            text += &comment(&format!("{}: {}", remark.kind.label(), remark.message));
        }
        text += "\n";
        text += &body;
        Written { faults: faults(&text), text, remarks }
    }

    fn body(&self, remarks: &mut Vec<Remark>) -> String {
        let members = || self.members.iter();
        let version = self.version.known().copied();
        let (ssh, own_ssh) = hoist(members().map(login));
        let (dirs, own_dirs) = hoist(members().map(|member| {
            pairs([("data_dir", scalar(&member.data_dir)), ("wal_dir", scalar(&member.wal_dir))])
        }));
        let (settings, own_settings) = hoist(members().map(|member| {
            let settings = settings::for_inventory(&member.settings, version, remarks);
            let settings = settings.iter().filter(|_| !self.lacks_settings);
            settings.map(|(flag, value)| (quote(flag), scalar(value))).collect()
        }));

        let mut text = Yaml::default();
        text.pairs(
            0,
            &pairs([("name", required(&self.name)), ("protect", scalar(&Value::Known(true)))]),
        );
        let etcd = pairs([
            ("version", required(&self.version)),
            ("service", scalar(&self.service)),
            ("client_port", scalar(&self.ports.client)),
            ("peer_port", scalar(&self.ports.peer)),
            ("metrics_port", scalar(&self.ports.metrics)),
        ]);
        text.section(0, "etcd", &[etcd, dirs].concat());
        text.section(2, "settings", &settings);
        text.section(0, "ssh", &ssh);
        text.section(0, "tls", &self.tls_pairs());
        if let Some(backup) = &self.backup {
            let backup = pairs([
                ("schedule", required(&backup.schedule)),
                ("keep", scalar(&backup.keep)),
                ("dir", scalar(&backup.dir)),
            ]);
            text.section(0, "backup", &backup);
        }
        text.0 += "members:\n";
        let own = own_ssh.into_iter().zip(own_dirs).zip(own_settings);
        for (member, ((ssh, dirs), settings)) in members().zip(own) {
            // A host that is the member's address goes without saying.
            let address = member.address.known().map(ToString::to_string);
            let is_implied = address.is_some() && member.ssh.host.known() == address.as_ref();
            let host = if is_implied { Value::Unset } else { scalar(&member.ssh.host) };
            text.pairs(2, &pairs([("- name", required(&member.name))]));
            let place =
                [("address", required(&member.address)), ("listen", scalar(&member.listen))];
            text.pairs(4, &[pairs(place), dirs].concat());
            text.section(4, "ssh", &[pairs([("host", host)]), ssh].concat());
            text.section(4, "settings", &settings);
        }
        text.0
    }

    fn tls_pairs(&self) -> Pairs {
        let ca = self.tls.ca.as_ref().map(|ca| match &ca.key {
            Some(key) => format!("{{cert: {}, key: {}}}", quote(&ca.cert), quote(key)),
            None => format!("{{cert: {}}}", quote(&ca.cert)),
        });
        let sans: Vec<_> = self.tls.sans.iter().map(|san| quote(&san.to_string())).collect();
        let sans = (!sans.is_empty()).then(|| format!("[{}]", sans.join(", ")));
        pairs([
            ("enabled", scalar(&self.tls.enabled)),
            ("allow_plain_clients", scalar(&self.tls.allow_plain_clients)),
            ("ca", ca.into()),
            ("sans", sans.into()),
        ])
    }
}

fn login(Member { ssh, .. }: &Member) -> Pairs {
    let secret = |secret: &Option<SecretRef>| {
        Value::from(secret.as_ref()).map(|secret| match secret {
            SecretRef::Env(name) => format!("{{env: {}}}", quote(name)),
            SecretRef::File(path) => format!("{{file: {}}}", quote(&path.to_string_lossy())),
        })
    };
    pairs([
        ("user", scalar(&ssh.user)),
        ("port", scalar(&ssh.port)),
        ("key", scalar(&ssh.key)),
        ("jump", scalar(&ssh.jump)),
        ("password", secret(&ssh.password)),
        ("sudo_password", secret(&ssh.sudo_password)),
    ])
}

/// Splits each member's pairs into those that all members have, and each one's own.
fn hoist(members: impl Iterator<Item = Pairs>) -> (Pairs, Vec<Pairs>) {
    let mut members: Vec<Pairs> = members.collect();
    let mut shared = members.first().cloned().unwrap_or_default();
    shared.retain(|pair| members.iter().all(|own| own.contains(pair)));
    members.iter_mut().for_each(|own| own.retain(|pair| !shared.contains(pair)));
    (shared, members)
}

fn pairs<const N: usize>(all: [(&str, Value<String>); N]) -> Pairs {
    let set = all.into_iter().filter(|(_, value)| !value.is_unset());
    set.map(|(key, value)| (key.to_owned(), value)).collect()
}

fn scalar<T: Display + Clone>(value: &Value<T>) -> Value<String> {
    value.clone().map(|value| quote(&value.to_string()))
}

fn required<T: Display + Clone>(value: &Value<T>) -> Value<String> {
    scalar(value).or(Value::Unknown)
}

/// Text as a YAML scalar that reads back the same, in a block or between brackets.
fn quote(text: &str) -> String {
    let is_plain = is_made_of(text, "._/-~")
        && !text.starts_with(['-', '.'])
        && !["~", "null"].contains(&text.to_ascii_lowercase().as_str());
    if is_plain {
        return text.to_owned();
    }
    // A JSON string is a YAML string, except that YAML wants more of the unprintable escaped.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{a0}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}'
        | '\u{feff}'
        | '\u{fffe}'
        | '\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    serde_json::Value::from(text).to_string().chars().map(escape).collect()
}

#[derive(Default)]
struct Yaml(String);

impl Yaml {
    fn pairs(&mut self, indent: usize, pairs: &Pairs) {
        for (key, value) in pairs {
            self.0 += &match value.known() {
                Some(value) => format!("{:indent$}{key}: {value}\n", ""),
                None => format!("{:indent$}{key}:{BLANK}\n", ""),
            };
        }
    }

    fn section(&mut self, indent: usize, name: &str, pairs: &Pairs) {
        if !pairs.is_empty() {
            self.0 += &format!("{:indent$}{name}:\n", "");
            self.pairs(indent + 2, pairs);
        }
    }
}

fn comment(text: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent("# ").subsequent_indent("#   ");
    let whole_words =
        options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, whole_words.word_separator(textwrap::WordSeparator::AsciiSpace)) + "\n"
}

/// Every line that was left empty, or else whatever `validate` would say.
fn faults(text: &str) -> Vec<Fault> {
    let Err(error) = provision_inventory::parse(text, Path::new("cluster.yaml"), Access::Anywhere)
    else {
        return Vec::new();
    };
    let blank = |(line, text): (usize, &str)| {
        let key = text.strip_suffix(BLANK)?.strip_suffix(':')?.trim_start_matches([' ', '-']);
        (!key.starts_with('#')).then(|| Fault { line, message: format!("`{key}` has no value") })
    };
    let blanks: Vec<_> = (1..).zip(text.lines()).filter_map(blank).collect();
    if !blanks.is_empty() {
        return blanks;
    }
    let line = error.excerpt.map_or(1, |excerpt| excerpt.line);
    vec![Fault { line, message: format!("{}; {}", error.cause, error.hint) }]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::quote;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn quoted_text_reads_back(text in "(?s).{0,12}|[-~.:#a1 ]{0,4}|null|NULL") {
            let read: Vec<String> = serde_saphyr::from_str(&format!("[{}]", quote(&text))).unwrap();
            prop_assert_eq!(read, [text]);
        }
    }
}
