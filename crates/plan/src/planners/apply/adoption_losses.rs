//! What an adoption changes or loses, told before it happens.

use std::collections::BTreeSet;

use provision_inventory::{Cluster, Url};
use provision_spec::is_reserved;

use crate::resources::renewal::names;
use crate::resources::trust::Trust;
use crate::safety::MemberHost;
use crate::state::invocation::{Port, is_everywhere, is_loopback, is_on, url};
use crate::state::kubernetes::SAFE_DATA_DIR;
use crate::state::{ExistingService, Flags, Leaf, Pki, Runner, layout, list};
use crate::step::{Builder, Consent, Diff, Refusal};

/// One member, before and after.
pub(crate) struct Comparison<'a> {
    pub cluster: &'a Cluster,
    pub host: &'a MemberHost<'a>,
    pub old: &'a ExistingService,
    pub new: &'a Flags,
    pub trust: Option<&'a Trust>,
}

impl Comparison<'_> {
    pub fn tell(&self, builder: &mut Builder) -> Result<(), Refusal> {
        self.require_room()?;
        self.settings(builder);
        self.listeners(builder);
        self.surroundings(builder);
        self.container(builder);
        if let Some((pki, trust)) = self.old.pki.as_ref().zip(self.trust) {
            self.certificates(builder, pki, trust);
        }
        Ok(())
    }

    fn require_room(&self) -> Result<(), Refusal> {
        let size = self.host.observed.status.report().map_or(0, |report| report.db_size);
        if size < self.new.quota() || self.new.quota() >= self.old.flags.quota() {
            return Ok(());
        }
        Err(Refusal::CannotAdopt {
            cause: format!("the database of {} is larger than the inventory's quota", self.host.id),
            hint: format!("add `quota-backend-bytes: {}` to etcd.settings", self.old.flags.quota()),
        })
    }

    fn settings(&self, builder: &mut Builder) {
        let mut before = self.old.flags.clone();
        if let Some(storage) = &self.old.storage {
            before.0.insert("data-dir".into(), storage.data_dir.to_string());
        }
        builder.plan.diffs.push(Diff {
            member: self.host.id.clone(),
            path: "etcd's flags, certificates aside,".into(),
            before: differing(&before, self.new),
            after: differing(self.new, &before),
        });
        let lost =
            before.0.keys().filter(|flag| !is_reserved(flag) && self.new.get(flag).is_none());
        if let Some(lost) = list(lost) {
            builder.warn(format!(
                "these flags are lost, unless you add them to etcd.settings: {lost}"
            ));
        }
        if let Some(lost) = list(&self.old.directives) {
            builder.warn(format!(
                "these settings of the old unit are lost, unless a playbook adds a drop-in: {lost}"
            ));
        }
    }

    fn listeners(&self, builder: &mut Builder) {
        let (old, new) = (&self.old.flags, self.new);
        for port in [Port::Client, Port::Peer, Port::Metrics] {
            if let Some(lost) = list(uncovered(port, old, new)) {
                match port {
                    Port::Client => {
                        builder
                            .consent(Consent::Cutoff, format!("clients can no longer use {lost}"));
                    }
                    Port::Peer => builder.warn(format!("peers can no longer use {lost}")),
                    Port::Metrics => {
                        builder.warn(format!("metrics are no longer served at {lost}"))
                    }
                }
            }
            let is_open =
                |listener: &&str| url(listener).is_some_and(|url| !url.tls && !is_loopback(&url));
            if let Some(opened) = list(uncovered(port, new, old).into_iter().filter(is_open)) {
                builder.warn(format!("{} begins to listen without TLS at {opened}", self.host.id));
            }
        }
    }

    fn surroundings(&self, builder: &mut Builder) {
        let (old, unit) = (self.old, layout::unit_name(self.cluster));
        if let Some(dependents) = list(&old.dependents) {
            let why = format!(
                "systemd stops {dependents} along with {unit}, and does not start it again; \
                 `Wants=` in place of `Requires=` avoids that"
            );
            builder.consent(Consent::Cutoff, why);
        }
        if let Some(package) = &old.package {
            builder.warn(format!(
                "the package {package} stays. Hold it: an upgrade restarts {unit}, and a removal \
                 stops it"
            ));
            if layout::data_dirs(self.host.member).any(|dir| old.is_purged_with_its_package(dir)) {
                builder.warn(format!(
                    "a purge of {package} deletes the data where it is; with `data_dir: \
                     {SAFE_DATA_DIR}`, the adoption moves it"
                ));
            }
        }
        let timers = old.existing_files.timers.iter().filter(|timer| timer.active || timer.enabled);
        let timers = list(timers.map(|timer| &timer.name));
        if let Some(timers) = timers.filter(|_| self.cluster.backup.is_none()) {
            let ending =
                format!("{timers} stops, and the inventory has no `backup.schedule` in its place");
            if !builder.plan.ended_backups.contains(&ending) {
                builder.plan.ended_backups.push(ending);
            }
        }
        if let Some(tables) = list(&old.cron) {
            builder.warn(format!("cron jobs in {tables} stay, and may need what is set aside"));
        }
    }

    fn container(&self, builder: &mut Builder) {
        let (old, host) = (self.old, self.host);
        if old.has_own_network {
            let why = "other containers lose the names and addresses that the members have on \
                       the engine's network";
            builder.consent(Consent::Cutoff, why);
        }
        if old.runner == Runner::Engine {
            builder.warn(
                "the containers stay, stopped for good. Take them out of any Compose file or script \
                 that would create them again",
            );
        }
        let mount = |dir| host.observed.volumes.get(dir).map(|volume| &volume.mount);
        let from = old.storage.as_ref().and_then(|storage| mount(&storage.data_dir));
        if let Some((from, to)) =
            from.zip(mount(&host.member.data_dir)).filter(|(from, to)| from != to)
        {
            builder.warn(format!(
                "the data leaves the disk at {from} for the one at {to}; to keep it on a disk of \
                 its own, mount one at data_dir first"
            ));
        }
    }

    fn certificates(&self, builder: &mut Builder, pki: &Pki, trust: &Trust) {
        if pki.client_trust.is_empty() {
            builder.consent(Consent::Cutoff, "clients without a certificate are turned away");
        }
        if pki.client_trust.iter().any(|ca| !trust.bundle.contains(ca)) {
            let file = self.old.flags.get("trusted-ca-file").unwrap_or_default();
            let why = format!(
                "clients of the other CAs in {file} are turned away, unless tls.trust names a copy"
            );
            builder.consent(Consent::Cutoff, why);
        }
        if pki.signs_for_kubernetes {
            builder.warn("this CA also signs for Kubernetes, so we never rotate or remove it");
        }
        match (&trust.key_missing, &pki.server.leaf) {
            (Some(cause), _) => builder.warn(format!(
                "the members keep their certificates, because {cause}. Until the CA's key is here, \
                 that rules out renewing them, new members, addresses or tls.sans, `certs issue` \
                 and `auth`"
            )),
            (None, Ok(leaf)) => lost_names(builder, self.cluster, self.host, leaf),
            (None, Err(_)) => {}
        }
    }
}

/// The flags of `these` that `those` lack or set otherwise, a line each. The paths of certificates
/// always change, and would bury the rest.
fn differing(these: &Flags, those: &Flags) -> String {
    let is_certificate = |name: &str| is_reserved(name) && name.ends_with("-file");
    let agree = |name: &str, value: &str| {
        those.get(name).is_some_and(|other| {
            other == value || value.eq_ignore_ascii_case("true") && is_on(those, name)
        })
    };
    let flags = these.0.iter().filter(|(name, value)| !is_certificate(name) && !agree(name, value));
    flags.map(|(name, value)| format!(" {name}={value}\n")).collect()
}

/// Asks before a certificate of the old installation's gives way to one with fewer names.
pub(crate) fn lost_names(builder: &mut Builder, cluster: &Cluster, host: &MemberHost, old: &Leaf) {
    // Nobody dials one member by the address of another.
    let all = cluster.members.iter().flat_map(|member| names(cluster, member));
    let kept: BTreeSet<_> = all.map(|name| name.to_string()).collect();
    let lost = old.sans.iter().filter(|san| !kept.contains(&san.to_ascii_lowercase()));
    if let Some(lost) = list(lost) {
        let why = format!("clients cannot verify {} as {lost}, unless tls.sans gets that", host.id);
        builder.consent(Consent::Cutoff, why);
    }
}

/// The listeners of `these` at which `those` would not answer.
pub(super) fn uncovered<'a>(port: Port, these: &'a Flags, those: &Flags) -> Vec<&'a str> {
    let covered = |this: Url| {
        port.urls(those).iter().any(|that| {
            (that.tls, that.port) == (this.tls, this.port)
                && (that.host == this.host || is_everywhere(that))
        })
    };
    port.listeners(these)
        .into_iter()
        .filter(|listener| !url(listener).is_some_and(covered))
        .collect()
}
