//! Certificates that a member lets in and should not: clients' on the peer port, and the revoked.

use std::collections::BTreeSet;

use provision_plan::planners::Operation;
use provision_plan::state::{
    ALLOWED_HOSTNAME, Code, Flags, REVOCATION_LISTS, Standing, count, layout,
};

use super::words::list;
use super::{Found, MemberHost, RuleContext};
use crate::Severity;

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let members = context.hosts().filter_map(|host| {
        let flags = &host.observed.current.as_ref()?.flags;
        flags.get("peer-cert-file").map(|_| (host, flags))
    });
    let members: Vec<_> = members.collect();
    let revocations = members.iter().filter_map(|(host, flags)| revocations(context, *host, flags));
    revocations.chain(peer_port(context, &members)).collect()
}

fn revocations(context: &RuleContext, host: MemberHost, flags: &Flags) -> Option<Found> {
    let (id, reads_ours) = (host.id, host.observed.reads_revocations(context.cluster));
    let found = match &host.observed.revoked {
        None if reads_ours => {
            let path = layout::revocation_list(context.cluster);
            let fault = match host.observed.paths.get(&path) {
                None => "is missing",
                Some(file) if !file.ownership.etcd_may_read() => "cannot be read by the user etcd",
                Some(_) => "is damaged",
            };
            let message = format!("{path} on {id} {fault}, so etcd lets nobody in");
            Found::error(Code::CertInvalid, id, message, "run `apply`, which writes it again")
        }
        // The user keeps a list of their own.
        _ if !reads_ours && REVOCATION_LISTS.iter().any(|name| flags.get(name).is_some()) => {
            return None;
        }
        listed => {
            let is_refused =
                |serial: &String| reads_ours && listed.iter().any(|listed| listed.contains(serial));
            let revoked = context.ledger.serials(Standing::Revoked);
            let admitted = Some(revoked.iter().filter(|serial| !is_refused(serial)).count())
                .filter(|number| *number > 0)?;
            let message = format!("{id} still lets in {}", count(admitted, "revoked certificate"));
            Found::error(Code::RevocationMissing, id, message, "run `apply`")
        }
    };
    Some(found.cured_by(Operation::Apply))
}

fn peer_port(context: &RuleContext, members: &[(MemberHost, &Flags)]) -> Option<Found> {
    let open = members.iter().filter(|(_, flags)| {
        flags.peer_rule().is_none() && flags.peer_url().is_some_and(|url| url.tls)
    });
    let open = Some(list(open.map(|(host, _)| host.id))).filter(|open| !open.is_empty())?;
    let message =
        format!("the peer port of {open} admits any certificate from the CA, and asks for no user");
    let found =
        |fix: String| Found::new(Code::PeerPortOpen, Severity::Warning, None, &message, fix);
    if context.seen.controller.key_missing.is_none() {
        return Some(
            found("run `apply`, which closes it by a rolling restart".into())
                .cured_by(Operation::Apply),
        );
    }
    let mut fix = match context.cluster.tls.is_by_ticket() {
        true => {
            "run `certs request`, have the CA sign, and run `certs import` and `apply`".to_owned()
        }
        false => "ask whoever holds the CA's key to run `apply`".to_owned(),
    };
    let names = members.iter().map(|(host, _)| {
        host.observed.peer_leaf().map(|leaf| leaf.sans.clone()).unwrap_or_default()
    });
    let common = names.reduce(|common: BTreeSet<_>, names| &common & &names).unwrap_or_default();
    let is_telling = |name: &&String| {
        !name.starts_with(['*', ':']) && !["localhost", "127.0.0.1"].contains(&name.as_str())
    };
    if let Some(name) = common.iter().rfind(is_telling) {
        fix += &format!(
            "\nall members' certificates have the name {name}; if no client's has, set `{ALLOWED_HOSTNAME}: {name}`"
        );
    }
    Some(found(fix))
}
