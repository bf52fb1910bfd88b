//! How Ansible reaches a host.

use provision_inventory::name::is_made_of;

use super::{Host, ini};
use crate::node::NamedNode;
use crate::notes::Notes;
use crate::{Ssh, Value};

/// Where a host has several spellings of a variable, Ansible takes the last of each list here.
pub(super) fn read(Host { name, vars }: &mut Host, notes: &mut Notes) -> Ssh {
    for (key, usual) in [
        ("ansible_connection", "ssh"),
        ("ansible_become_method", "sudo"),
        ("ansible_become_user", "root"),
    ] {
        if let Some(entry) = vars.take(key).filter(|entry| entry.node.text() != Some(usual)) {
            notes.left_out(format!("{}: `{key}`, since it is always {usual} here", entry.node.at));
        }
    }
    let mut jump = Value::Unset;
    for key in ["ansible_ssh_extra_args", "ansible_ssh_common_args", "ansible_ssh_args"] {
        jump = vars.take(key).map_or(Value::Unset, |entry| jump_in(&entry, notes)).or(jump);
    }
    let password = ["ansible_password", "ansible_ssh_pass", "ansible_ssh_password"];
    let sudo_password = ["ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"];
    Ssh {
        host: notes
            .word(vars.take_any(&["ansible_host", "ansible_ssh_host"]))
            .or(Value::Known(name.clone())),
        user: notes.word(vars.take_any(&["ansible_user", "ansible_ssh_user"])),
        port: notes.read(vars.take_any(&["ansible_port", "ansible_ssh_port"])),
        key: notes.key(
            vars.take_any(&["ansible_private_key_file", "ansible_ssh_private_key_file"]),
            vars.take_any(&["ansible_private_key", "ansible_ssh_private_key"]),
        ),
        password: notes.password("SSH_PASSWORD", vars.take_any(&password)),
        sudo_password: notes.password("SUDO_PASSWORD", vars.take_any(&sudo_password)),
        jump,
    }
}

/// The jump host among arguments for `ssh`. The others are not shown: a command may hold a password.
fn jump_in(NamedNode { name, node }: &NamedNode, notes: &mut Notes) -> Value<String> {
    let words = node.text().and_then(ini::words);
    let mut has_others = words.is_none();
    let (mut words, mut jump) = (words.into_iter().flatten(), None);
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_at_checked(2).unwrap_or_default();
        let takes_next = attached.is_empty() && matches!(flag, "-J" | "-o");
        let value = if takes_next { words.next().unwrap_or_default() } else { attached.to_owned() };
        let hops = match (flag, value.split_once(['=', ' '])) {
            ("-J", _) => Some(value.as_str()),
            ("-o", Some((option, hops))) if option.eq_ignore_ascii_case("ProxyJump") => Some(hops),
            _ => None,
        };
        match hops.filter(|hops| is_made_of(hops, "._-@:,[]")) {
            Some(hops) => jump = jump.or(Some(hops.to_owned())),
            None => has_others = true,
        }
    }
    if has_others {
        notes.left_out(format!(
            "{}: the options in `{name}`, other than a jump host; put those that you need in ~/.ssh/config",
            node.at
        ));
    }
    jump.into()
}
