//! Gives values their types, and collects what the user must be told on the way.

use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use provision_inventory::input::{Scalar, holds_private_key};
use provision_inventory::name::is_made_of;
use provision_inventory::{HostPath, Name, SecretRef};
use provision_plan::state::kubernetes::{KUBEADM_DATA_DIR, SAFE_DATA_DIR, is_in_kubeadms_data_dir};

use crate::node::{Fields, NamedNode, Shape};
use crate::{Remark, RemarkKind, Value};

#[derive(Default)]
pub(crate) struct Notes {
    pub remarks: Vec<Remark>,
    /// The secrets seen so far under each name, so that equal ones share a reference.
    secrets: HashMap<&'static str, Vec<Rc<str>>>,
}

impl Notes {
    pub fn ask(&mut self, message: impl Into<String>) {
        self.remarks.push(Remark { kind: RemarkKind::ToDo, message: message.into() });
    }

    pub fn left_out(&mut self, message: impl Into<String>) {
        self.remarks.push(Remark { kind: RemarkKind::LeftOut, message: message.into() });
    }

    pub fn predicted(&mut self, message: impl Into<String>) {
        self.remarks.push(Remark { kind: RemarkKind::Predicted, message: message.into() });
    }

    pub fn read<T: Scalar>(&mut self, entry: Option<NamedNode>) -> Value<T> {
        let Some(NamedNode { name, node }) = entry else { return Value::Unset };
        let is_template = |text: &str| text.contains("{{") || text.contains("{%");
        let fault = match &node.shape {
            Shape::Text(text) if !is_template(text) => match T::read(text) {
                Some(value) if !holds_private_key(text) => return Value::Known(value),
                _ if !text.is_ascii() => {
                    format!("is not {}; look for curly quotes and special spaces", T::WHAT)
                }
                _ => format!("is not {}", T::WHAT),
            },
            Shape::Text(text) | Shape::Opaque(text) if text.contains("$ANSIBLE_VAULT") => {
                "is encrypted".to_owned()
            }
            Shape::Text(_) => "is a template".to_owned(),
            Shape::Opaque(_) => "is not plain text".to_owned(),
            _ => "is not a single value".to_owned(),
        };
        self.ask(format!("{}: `{name}` {fault}, so its value is yours to fill in", node.at));
        Value::Unknown
    }

    pub fn word(&mut self, entry: Option<NamedNode>) -> Value<String> {
        self.read(entry).map(|Word(word)| word)
    }

    pub fn folder(&mut self, entry: Option<NamedNode>) -> Value<HostPath> {
        self.read(entry).map(|Folder(folder)| folder)
    }

    /// The `data_dir` for a member that has its data in `dir`, or else in etcd's usual folder.
    pub fn data_dir(&mut self, dir: Value<HostPath>, has_kubeadm: bool) -> Value<HostPath> {
        if !has_kubeadm || !(dir.is_unset() || dir.known().is_some_and(is_in_kubeadms_data_dir)) {
            return dir;
        }
        self.left_out(format!(
            "the data's place, {KUBEADM_DATA_DIR}, on hosts with kubeadm, because `kubeadm reset` \
             empties it even when etcd is external; an adoption moves it to data_dir"
        ));
        default(SAFE_DATA_DIR)
    }

    pub fn member_name(&mut self, name: &str, host: &str) -> Value<Name> {
        name.parse().map(Value::Known).unwrap_or_else(|_| {
            self.ask(format!("fill in the name of the member on {host}: its own is not one that an inventory allows"));
            Value::Unknown
        })
    }

    /// A path to a private key. The inline key, if there is one, wins, and is to be saved to a file.
    pub fn key(&mut self, path: Option<NamedNode>, inline: Option<NamedNode>) -> Value<String> {
        let is_inline = |entry: &NamedNode| entry.node.text().is_some_and(holds_private_key);
        let (inline, path) = match inline {
            None if path.as_ref().is_some_and(is_inline) => (path, None),
            _ => (inline, path),
        };
        if let Some(entry) = inline {
            let file = format!("secrets/{}", self.name_secret("ssh_key", &entry));
            let (at, name) = (&entry.node.at, &entry.name);
            self.ask(format!("save the key in `{name}` ({at}) as {file}, with mode 0600"));
            return Value::Known(file);
        }
        let path = self.read(path).map(|KeyPath(path)| path);
        if let Some(path) = path.known().filter(|path| !path.starts_with(['/', '~'])) {
            self.ask(format!(
                "check the key's path {path}: it now starts at this inventory's folder"
            ));
        }
        path
    }

    pub fn password(&mut self, stem: &'static str, entry: Option<NamedNode>) -> Option<SecretRef> {
        let entry = entry?;
        let known = self.secrets.get(stem).map_or(0, Vec::len);
        let variable = self.name_secret(stem, &entry);
        if self.secrets.get(stem).is_some_and(|all| all.len() > known) {
            let (at, name) = (&entry.node.at, &entry.name);
            self.ask(format!("export {variable} with the password in `{name}` ({at})"));
        }
        Some(SecretRef::Env(variable))
    }

    fn name_secret(&mut self, stem: &'static str, entry: &NamedNode) -> String {
        let seen = self.secrets.entry(stem).or_default();
        let secret = match &entry.node.shape {
            Shape::Text(text) | Shape::Opaque(text) => text.clone(),
            _ => entry.node.at.to_string().into(),
        };
        let index = seen.iter().position(|other| *other == secret).unwrap_or_else(|| {
            seen.push(secret);
            seen.len() - 1
        });
        if index == 0 { stem.to_owned() } else { format!("{stem}_{}", index + 1) }
    }

    /// Lists the entries that nothing has taken, of those that `matter`.
    pub fn leftovers(&mut self, fields: Fields, matter: impl Fn(&str) -> bool) {
        for NamedNode { name, node } in fields.rest().filter(|entry| matter(&entry.name)) {
            let fault = match is_key_like(&name) {
                true => format!("`{name}` has no counterpart"),
                false => "a key here is not followed by a colon and a plain space".to_owned(),
            };
            self.left_out(format!("{}: {fault}", node.at));
        }
    }

    /// The value of something that an inventory sets once for all members.
    pub fn agreed<T: PartialEq>(
        &mut self,
        what: impl Display,
        values: impl IntoIterator<Item = Value<T>>,
    ) -> Value<T> {
        let mut values = values.into_iter();
        let first = values.next().unwrap_or(Value::Unset);
        if values.all(|other| other == first) {
            return first;
        }
        self.ask(format!("the members differ in {what}, and an inventory has one for all"));
        Value::Unknown
    }
}

/// Whether text can be shown as a key. With a space missing, a key holds its value too.
pub(crate) fn is_key_like(text: &str) -> bool {
    is_made_of(text, "._-") && text.len() <= 80
}

/// The other tool's default for something.
pub(crate) fn default<T: std::str::FromStr>(text: &str) -> Value<T> {
    text.parse().ok().into()
}

// None of these takes a `=`: a line that is split wrongly must not pass on `x password=y`.

/// A user or a host.
struct Word(String);

impl Scalar for Word {
    const WHAT: &str = "a plain name";
    const HINT: &str = "write the name alone";

    fn read(text: &str) -> Option<Self> {
        let is_ip = text.parse::<std::net::Ipv6Addr>().is_ok();
        (is_ip || is_made_of(text, "._-@\\")).then(|| Self(text.to_owned()))
    }
}

struct Folder(HostPath);

impl Scalar for Folder {
    const WHAT: &str = "a plain absolute path";
    const HINT: &str = "write the path alone";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok().filter(|_| is_made_of(text, "/._+@-")).map(Self)
    }
}

struct KeyPath(String);

impl Scalar for KeyPath {
    const WHAT: &str = "a path";
    const HINT: &str = "write the path alone";

    fn read(text: &str) -> Option<Self> {
        let fits = |c: char| c.is_alphanumeric() || "/._+@-~ ()".contains(c);
        (text.chars().all(fits) && text.trim() == text).then(|| Self(text.to_owned()))
    }
}

/// A switch, in any spelling of YAML 1.1 or Ansible.
pub(crate) struct Switch(pub bool);

impl Scalar for Switch {
    const WHAT: &str = bool::WHAT;
    const HINT: &str = bool::HINT;

    fn read(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "y" | "1" => Some(Self(true)),
            "false" | "no" | "off" | "n" | "0" => Some(Self(false)),
            _ => None,
        }
    }
}
