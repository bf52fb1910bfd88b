//! An Ansible inventory of a tool that is not known. It says how to reach the hosts, and no more.

use super::{Host, login};
use crate::notes::Notes;
use crate::{Draft, Member, Tls, Value, refusal};

pub(super) fn read(hosts: Vec<Host>, notes: &mut Notes) -> Draft {
    let members = hosts.into_iter().map(|mut host| {
        let ssh = login::read(&mut host, notes);
        host.finish(notes);
        Member { ssh, data_dir: Value::Unknown, ..Member::default() }
    });
    let members: Vec<_> = members.collect();
    notes.ask(format!(
        "the file does not show which playbook it is for, so the members' names, addresses, folders \
         and settings are not known; {}",
        refusal::ask_the_cluster(members.first().map(|member| &member.ssh))
    ));
    Draft {
        tls: Tls { enabled: Value::Unknown, ..Tls::default() },
        lacks_settings: true,
        members,
        ..Draft::default()
    }
}
