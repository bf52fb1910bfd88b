//! Certificates that a peer or client would turn away, now or soon.

use provision_inventory::Address;
use provision_plan::planners::Operation;
use provision_plan::planners::certs::ClientOptions;
use provision_plan::state::{
    CertRole, Certificates, Code, Current, HostId, Leaf, layout, renewal_margin,
};

use super::words::{distinct, list, span};
use super::{Found, MemberHost, RuleContext};
use crate::Severity;

/// Client certificates may be short-lived, and are not renewed by `apply`.
pub(super) const CLIENT_NOTICE: i64 = 30 * 86_400;

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let members = context.hosts().flat_map(|host| {
        let current = host.observed.current.as_ref();
        let Some(current) = current.filter(|current| current.flags.get("peer-cert-file").is_some())
        else {
            return Vec::new();
        };
        let Some(all) = &host.observed.certificates else {
            let message = format!("the certificates of {} are missing", host.id);
            return vec![
                Found::error(Code::CertInvalid, host.id, message, "run `apply`")
                    .cured_by(Operation::Apply),
            ];
        };
        let mut found = faults(context, host, current, all);
        found.extend(member_expiry(context, host.id, all));
        found
    });
    authority(context)
        .into_iter()
        .chain(exposed_key(context))
        .chain(members)
        .chain(clients(context))
        .collect()
}

fn faults(
    context: &RuleContext,
    host: MemberHost,
    current: &Current,
    all: &Certificates,
) -> Vec<Found> {
    let id = host.id;
    let invalid = |message, cure: Operation| {
        let fix = format!("run `{}`, which puts that right", cure.arguments().join(" "));
        Found::error(Code::CertInvalid, id, message, fix).cured_by(cure)
    };
    if current.trust.is_empty() {
        let path = format!("{}/current/ca.pem", context.cluster.config_dir());
        return vec![invalid(format!("{path} on {id} is not a PEM certificate"), Operation::Apply)];
    }
    let mut faults: Vec<(CertRole, String, Operation)> = Vec::new();
    let mut found = Vec::new();
    for (role, leaf) in all.leaves() {
        match leaf {
            Err(fault) if fault.contains("owner or mode") && is_readable(context, host, role) => {
                let message = format!("the {role} certificate of {id} {fault}");
                found.push(
                    Found::warning(Code::CertInvalid, id, message, "run `apply`")
                        .cured_by(Operation::Apply),
                );
            }
            Err(fault) => faults.push((role, fault.clone(), Operation::Apply)),
            Ok(leaf) if context.ledger.is_revoked(leaf) => {
                faults.push((role, "is revoked".into(), Operation::Apply))
            }
            Ok(leaf) => faults.extend(
                unfit(context, host, current, role, leaf)
                    .map(|fault| (role, fault, Operation::Renew)),
            ),
        }
    }
    for (fault, cure) in distinct(faults.iter().map(|(_, fault, cure)| (fault, cure))) {
        let roles = faults.iter().filter(|(_, other, _)| other == fault).map(|(role, ..)| *role);
        let message = match roles.collect::<Vec<_>>().as_slice() {
            [role] => format!("the {role} certificate of {id} {fault}"),
            roles => format!("each of the {} certificates of {id} {fault}", list(roles)),
        };
        found.push(invalid(message, cure.clone()));
    }
    if found.is_empty() {
        found.extend(all.peer.as_ref().ok().and_then(|leaf| unnamed_source(context, host, leaf)));
    }
    found
}

/// Whether etcd can read the pair. The root pair is read only by us, as root.
fn is_readable(context: &RuleContext, host: MemberHost, role: CertRole) -> bool {
    let folder = layout::certificates(context.cluster);
    let readable = |name: String| {
        host.observed
            .paths
            .get(&folder.join(&name))
            .is_some_and(|state| state.ownership.etcd_may_read())
    };
    role == CertRole::Root
        || (readable(format!("{role}.pem")) && readable(format!("{role}-key.pem")))
}

fn unfit(
    context: &RuleContext,
    host: MemberHost,
    current: &Current,
    role: CertRole,
    leaf: &Leaf,
) -> Option<String> {
    let Some(signer) = &leaf.signer else {
        return Some("is not signed by a CA of this cluster".into());
    };
    let judges = context.hosts().filter(|judge| role == CertRole::Peer || judge.id == host.id);
    let doubters = judges.filter(|judge| {
        let trust = judge.observed.current.as_ref().map_or(&[][..], |current| &current.trust);
        judge.observed.holds_data_of(context.cluster_id())
            && !trust.is_empty()
            && trust.iter().all(|ca| ca.fingerprint != *signer)
    });
    let doubters = list(doubters.map(|judge| judge.id));
    let advertised = current.flags.peer_url().map(|url| url.host.to_string());
    let unnamed = advertised.filter(|name| role != CertRole::Root && !leaf.sans.contains(name));
    Some(match unnamed {
        _ if !doubters.is_empty() => format!("is from a CA that is not trusted on {doubters}"),
        _ if leaf.not_before > context.now.max(host.observed.clock) => "is not valid yet".into(),
        Some(name) => format!("does not name {name}"),
        None if !leaf.client_auth => "is not for client authentication".into(),
        None if !leaf.server_auth && role != CertRole::Root => {
            "is not for server authentication".into()
        }
        None => return None,
    })
}

/// A peer looks for the address that a call comes from in the caller's certificate.
fn unnamed_source(context: &RuleContext, host: MemberHost, leaf: &Leaf) -> Option<Found> {
    let (id, flags) = (host.id, &host.observed.current.as_ref()?.flags);
    let skips = |(name, value): (&String, &String)| {
        let flag = name.ends_with("peer-skip-client-san-verification") && value == "true";
        flag || value.contains("PeerSkipClientSanVerification=true")
    };
    if flags.0.iter().any(skips) || !flags.peer_url()?.tls {
        return None;
    }
    let inbound = context.examined.links.iter().filter(|link| link.to == *id);
    let resolved: Vec<_> = inbound.flat_map(|link| &link.resolved).collect();
    // Behind NAT, only the other end can tell where a call seems to come from.
    let direct = match &host.member.address {
        Address::Ip(ip) => host.observed.addresses.contains(ip),
        Address::Dns(_) => resolved.iter().any(|ip| host.observed.addresses.contains(ip)),
    };
    let outbound = context.examined.links.iter().filter(|link| direct && link.from == *id);
    let callers =
        context.examined.hosts.values().flat_map(|readings| &readings.journal.unnamed_callers);
    let own_addresses = leaf.sans.iter().filter(|san| san.parse::<std::net::IpAddr>().is_ok());
    let callers = callers.filter(|caller| caller.named.iter().eq(own_addresses.clone()));
    let sources =
        outbound.filter_map(|link| link.source).chain(callers.map(|caller| caller.source));
    let missing = sources.filter(|ip| !leaf.sans.contains(&ip.to_string()));
    let by_name = |ip: &_| matches!(host.member.address, Address::Dns(_)) && resolved.contains(&ip);
    let missing = distinct(missing.filter(|ip| !by_name(ip)));

    let are_its_own = missing.iter().all(|ip| host.observed.addresses.contains(ip));
    let fix = match are_its_own {
        _ if missing.is_empty() => return None,
        true => "run `certs renew`, which names all of the host's addresses".to_owned(),
        false => format!("add {} to tls.sans, and run `apply`", list(&missing)),
    };
    let message =
        format!("{id} calls its peers from {}, which its peer certificate lacks", list(&missing));
    let found = Found::error(Code::CertInvalid, id, message, fix);
    Some(if are_its_own { found.cured_by(Operation::Renew) } else { found })
}

/// `what` is singular.
pub(super) fn expiry(
    context: &RuleContext,
    member: Option<&HostId>,
    what: &str,
    (end, margin): (i64, i64),
    fix: &str,
) -> Option<Found> {
    let left = end.saturating_sub(context.now);
    let amount = span(left.unsigned_abs());
    let (code, severity, message) = match left {
        ..=0 => (Code::CertExpired, Severity::Error, format!("{what} expired {amount} ago")),
        _ if left < margin => {
            (Code::CertExpiring, Severity::Warning, format!("{what} expires in {amount}"))
        }
        _ => return None,
    };
    Some(Found::new(code, severity, member, message, fix))
}

fn member_expiry(context: &RuleContext, id: &HostId, all: &Certificates) -> Option<Found> {
    let (role, leaf) =
        all.usable().min_by_key(|(role, leaf)| (leaf.not_after, *role != CertRole::Peer))?;
    let (end, signer) =
        (leaf.not_after, context.record().and_then(|record| record.authorities.first()));
    // One that ends with its CA cannot be renewed, and the CA has a finding of its own.
    if signer.is_some_and(|ca| ca.not_after <= end) {
        return None;
    }
    let what = format!("the {role} certificate of {id}");
    let term = (end, renewal_margin(&context.cluster.tls, leaf.not_before, end));
    let is_older =
        signer.zip(leaf.signer.as_ref()).is_some_and(|(signer, own)| signer.fingerprint != *own);
    if role == CertRole::Server && is_older && end > context.now {
        let fix = "it stays on the older CA for the clients' sake: give them ca.pem, and then drop that CA or run `certs renew`";
        return expiry(context, Some(id), &what, term, fix);
    }
    let fix = "run `apply`, which renews it without a restart";
    Some(expiry(context, Some(id), &what, term, fix)?.cured_by(Operation::Apply))
}

fn authority(context: &RuleContext) -> Option<Found> {
    let ca = context.record()?.authorities.first()?;
    let (tls, has_key) = (&context.cluster.tls, context.seen.controller.key_missing.is_none());
    let fix = match tls.ca {
        Some(_) => "point tls.ca at a new CA, list the old one under tls.trust, and run `apply`",
        None if has_key => "run `certs rotate-ca`",
        None => "ask whoever holds the CA's key to rotate it",
    };
    let found = expiry(
        context,
        None,
        "the cluster's CA",
        (ca.not_after, renewal_margin(tls, i64::MIN, ca.not_after)),
        fix,
    )?;
    let found = found.affecting(context.everyone());
    Some(if tls.ca.is_some() || !has_key {
        found
    } else {
        found.cured_by(Operation::RotateCa { finish: false })
    })
}

fn exposed_key(context: &RuleContext) -> Option<Found> {
    context.seen.controller.key_exposed.then(|| {
        let key = context.cluster.tls.dir.join("ca-key.pem");
        let message = format!("others on this machine can read {}", key.display());
        Found::new(Code::CertInvalid, Severity::Warning, None, message, "run `chmod 600` on it")
    })
}

fn clients(context: &RuleContext) -> Vec<Found> {
    let margin = |start, end| renewal_margin(&context.cluster.tls, start, end).min(CLIENT_NOTICE);
    let clients = context.seen.clients(context.now);
    let issued = clients.iter().filter_map(|(name, client)| {
        let fix = format!("run `certs issue {name}`, and give the client its new files");
        let what = format!("the client certificate {name}");
        let wanted = ClientOptions { name: name.clone(), ..ClientOptions::default() };
        Some(
            expiry(
                context,
                None,
                &what,
                (client.not_after, margin(client.not_before, client.not_after)),
                &fix,
            )?
            .cured_by(Operation::Issue(wanted)),
        )
    });
    let admin =
        context.seen.controller.admin.iter().filter(|_| context.record().is_some()).filter_map(
            |leaf| {
                let fix = match context.seen.controller.key_missing {
                    Some(_) if context.cluster.tls.is_by_ticket() => "run `certs request`",
                    Some(_) => "get a new one from whoever holds the CA's key",
                    None => "run `apply`",
                };
                let found = expiry(
                    context,
                    None,
                    "admin.pem on this machine",
                    (leaf.not_after, margin(leaf.not_before, leaf.not_after)),
                    fix,
                )?;
                Some(if context.seen.controller.key_missing.is_some() {
                    found
                } else {
                    found.cured_by(Operation::Apply)
                })
            },
        );
    issued.chain(admin).collect()
}
