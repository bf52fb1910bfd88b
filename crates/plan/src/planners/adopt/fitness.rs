//! Whether the inventory describes the cluster that runs. An adoption changes who runs the
//! members; their number, addresses, minor version and CA change in a later `apply`.

use std::net::Ipv4Addr;

use super::obstacles::Obstacle;
use crate::safety::{MemberHost, PlanContext, problems};
use crate::state::invocation::Port;
use crate::state::kubernetes::{SAFE_DATA_DIR, is_in_kubeadms_data_dir};
use crate::state::{
    Alarm, Api, Authority, Condition, ExistingFiles, ExistingService, Pki, Report, Runner, Storage,
    is_in_a_volume,
};
use crate::step::Refusal;

const LATER: &str = "change it in the next apply";

pub(super) fn refusal(host: &MemberHost, Obstacle { cause, hint }: Obstacle) -> Refusal {
    Refusal::CannotAdopt { cause: format!("{} {cause}", host.id), hint }
}

pub(super) fn check_member(
    context: &PlanContext,
    host: &MemberHost,
    old: &ExistingService,
) -> Result<(), Refusal> {
    let obstacle = old
        .obstacle()
        .or_else(|| against_the_transport(context, old))
        .or_else(|| against_the_api(host, old))
        .or_else(|| against_the_place(context, host, old))
        .or_else(|| against_the_certificates(context, old, old.pki.as_ref()?));
    obstacle.map_or(Ok(()), |obstacle| Err(refusal(host, obstacle)))
}

/// The old unit could not be put back on data that another minor version has written.
pub(super) fn check_version(
    context: &PlanContext,
    host: &MemberHost,
    existing_files: &ExistingFiles,
) -> Result<(), Refusal> {
    let wanted = context.cluster.etcd.version;
    match existing_files.version.filter(|runs| runs.minor_line() != wanted.minor_line()) {
        None => Ok(()),
        Some(runs) => Err(refusal(
            host,
            Obstacle::new(
                format!("runs etcd {runs}, and the inventory says {wanted}"),
                format!("set `etcd.version: {runs}`, and {LATER}"),
            ),
        )),
    }
}

/// A put-back undoes one move, from where the old installation had the data.
pub(super) fn check_the_same_move(host: &MemberHost, files: &ExistingFiles) -> Result<(), Refusal> {
    let has = host.observed.data.present().map(|data| &data.storage);
    match has
        .filter(|has| **has != Storage::of(host.member) && Some(*has) != files.moves_from.as_ref())
    {
        None => Ok(()),
        Some(has) => Err(refusal(
            host,
            Obstacle::new(
                format!("was being adopted with its data in {}", has.data_dir),
                format!("set data_dir and wal_dir as they were, and {LATER}"),
            ),
        )),
    }
}

fn against_the_transport(context: &PlanContext, old: &ExistingService) -> Option<Obstacle> {
    let has_tls = Port::Peer.urls(&old.flags).iter().any(|url| url.tls);
    match (has_tls, context.cluster.tls.enabled) {
        (true, false) => Some(Obstacle::new("has TLS", "set `tls.enabled: true`")),
        (false, true) => {
            Some(Obstacle::new("has no TLS", format!("set `tls.enabled: false`, and {LATER}")))
        }
        _ => None,
    }
}

fn against_the_api(host: &MemberHost, old: &ExistingService) -> Option<Obstacle> {
    if old.locks_us_out {
        return Some(Obstacle::new(
            "has authentication on, and does not accept our certificate as root",
            "with client-cert-auth on the members, the CA's key in tls.dir lets us in; otherwise \
             run `etcdctl auth disable` until the adoption is done",
        ));
    }
    let (Api::AccessDenied(cause) | Api::NeedsPassword(cause)) = &host.observed.status.api else {
        return None;
    };
    let hint = "put the certificate and key of the CA that signs for its clients in tls.dir";
    Some(Obstacle::new(format!("does not let us in: {cause}"), hint))
}

fn against_the_place(
    context: &PlanContext,
    host: &MemberHost,
    old: &ExistingService,
) -> Option<Obstacle> {
    let (has, wanted) = (old.storage.as_ref()?, Storage::of(host.member));
    if let Some(volume) = wanted.dirs().into_iter().find(is_in_a_volume) {
        return Some(Obstacle::new(
            format!("would keep its data in {volume}, which a prune of unused volumes deletes"),
            format!("set `data_dir: {SAFE_DATA_DIR}`, and the adoption moves it"),
        ));
    }
    let mut dirs = wanted.dirs().into_iter().filter(|_| *has != wanted);
    if let Some(dir) = dirs.find(|dir| old.is_purged_with_its_package(dir)) {
        return Some(Obstacle::new(
            format!(
                "has its data in {}, and a purge of its package would delete {dir}",
                has.data_dir
            ),
            format!("set `data_dir: {SAFE_DATA_DIR}`, and the adoption moves it"),
        ));
    }
    // Elsewhere, a path that differs is more likely a slip than a wish.
    let may_move = has.dirs().iter().any(|dir| {
        is_in_a_volume(dir)
            || old.is_purged_with_its_package(dir)
            || (is_in_kubeadms_data_dir(dir) && matches!(old.runner, Runner::Kubelet { .. }))
            || host.observed.kubernetes.emptied_by_reset.contains(dir)
    });
    if has.data_dir != wanted.data_dir && !may_move {
        return Some(Obstacle::new(
            format!("has its data in {}, and the inventory says {}", has.data_dir, wanted.data_dir),
            format!("set `data_dir: {}` for it; the data stays where it is", has.data_dir),
        ));
    }
    if has.wal != wanted.wal && !may_move {
        let hint = match has.separate_wal().and_then(|wal| wal.parent()) {
            Some(parent) => format!("set `wal_dir: {parent}` for it"),
            None => format!("remove its wal_dir, and {LATER}"),
        };
        return Some(Obstacle::new(format!("has its WAL in {}", has.wal), hint));
    }
    let report = host.observed.status.report()?;
    if host.observed.data.present().is_none_or(|data| data.member_id != report.member_id) {
        let hint = "check what is mounted there, and that the unit has no private view of it";
        return Some(Obstacle::new(format!("has no log of its own in {}", has.wal), hint));
    }
    let listed =
        report.members.iter().find(|member| member.id == report.member_id)?.peer_url.as_ref();
    let wanted = context.cluster.peer_url(host.member);
    (listed != Some(&wanted)).then(|| {
        let listed = listed.map_or("no URL that we can read".to_owned(), ToString::to_string);
        Obstacle::new(
            format!("is known to its peers as {listed}, and the inventory says {wanted}"),
            format!("set its address and etcd.peer_port to match, and {LATER}"),
        )
    })
}

fn against_the_certificates(
    context: &PlanContext,
    old: &ExistingService,
    pki: &Pki,
) -> Option<Obstacle> {
    let (cluster, local) = (context.cluster, &context.seen.controller);
    let is_the_local_one = local.ca.is_some() && local.ca == pki.ca;
    if local.ca.is_some() && !is_the_local_one {
        let place = cluster.tls.ca.as_ref().map_or(&cluster.tls.dir, |own| &own.cert);
        let theirs = pki.ca_file.as_ref().map_or("its CA".to_owned(), ToString::to_string);
        return Some(Obstacle::new(
            format!("has its certificates from another CA than the one in {}", place.display()),
            format!("put {theirs} there in its place, or move that one away"),
        ));
    }
    if is_the_local_one && local.key_missing.is_none() {
        let mut pinned = ["peer-cert-allowed-cn", "peer-cert-allowed-hostname"].into_iter();
        let pinned = pinned.find(|name| old.flags.get(name).is_some())?;
        return Some(Obstacle::new(
            format!("has {pinned}, and would turn away a peer with a new certificate"),
            "adopt without the CA's key and without that setting, then add the key",
        ));
    }
    let (server, peer) = (pki.server.leaf.as_ref().ok()?, pki.peer.leaf.as_ref().ok()?);
    let cause = match () {
        () if !peer.client_auth => "has a peer certificate that is not for client authentication",
        () if cluster.auth.is_some() => "has no certificate for root, which `auth` needs",
        () if cluster.backup.is_some()
            && !server.sans.contains(&Ipv4Addr::LOCALHOST.to_string()) =>
        {
            "has a certificate without 127.0.0.1, which scheduled snapshots need"
        }
        () => return None,
    };
    let hint = format!("put ca.pem and ca-key.pem in {}, for new ones", cluster.tls.dir.display());
    Some(Obstacle::new(cause, hint))
}

/// The one CA of all members, or `None` without TLS.
pub(super) fn common_authority<'a>(
    olds: &[(&MemberHost, &'a ExistingService)],
    recorded: Option<&'a Authority>,
) -> Result<Option<&'a Authority>, Refusal> {
    let mut cas =
        olds.iter().filter_map(|(host, old)| Some((host, old.pki.as_ref()?.ca.as_ref()?)));
    let first = recorded.or_else(|| Some(cas.next()?.1));
    match cas.find(|(_, ca)| Some(*ca) != first) {
        None => Ok(first),
        Some((host, _)) => Err(refusal(
            host,
            Obstacle::new(
                "has its certificates from another CA than the other members",
                "finish that change of CA with the tool that began it",
            ),
        )),
    }
}

/// The account of a cluster that is healthy and has exactly the inventory's members.
pub(super) fn require_whole<'a>(context: &'a PlanContext) -> Result<&'a Report, Refusal> {
    let members: Vec<_> = context.hosts.iter().map(|host| host.id.clone()).collect();
    let refuse = |cause: String, hint: &str| Refusal::CannotAdopt { cause, hint: hint.into() };
    if let Some(fault) = context.seen.agreement.fault() {
        return Err(refuse(
            fault,
            "compare them with `etcdctl endpoint hashkv`, and replace the member that differs, using the tool that built it",
        ));
    }
    match problems(&members, 0, &context.statuses).first() {
        None => context.live().ok_or(Refusal::NoCluster),
        Some(problem) => Err(refuse(
            problem.to_string(),
            match problem.condition {
                Condition::Unexpected(_) => "list every member; the next apply can drop one",
                Condition::Disagrees("the cluster's ID") => "list the members of one cluster",
                Condition::Learner => "promote or remove it with etcdctl",
                Condition::Alarm(Alarm::NoSpace) => "compact, defragment and disarm with etcdctl",
                _ => "bring the cluster back to health with the tool that built it",
            },
        )),
    }
}
