//! What a plan means for the cluster's clients.

use std::collections::BTreeSet;

use itertools::Itertools;
use provision_inventory::Url;

use super::Planner;
use super::adoption_losses::lost_names;
use crate::resources::renewal::ask_before_moving;
use crate::resources::revocation;
use crate::resources::trust::Trust;
use crate::state::{Data, abridged, timestamp};
use crate::step::{Consent, ServerPair};

impl Planner<'_> {
    pub(super) fn warn_client_impact(&mut self) {
        let (context, cluster) = (self.context, self.context.cluster);
        let members = context.seen.seen().filter(|(_, host)| {
            let listed = |data: &Data| {
                context.live().is_none_or(|live| {
                    live.members.iter().any(|member| member.id == data.member_id)
                })
            };
            context.holds_data(host) && !host.held && host.data.present().is_some_and(listed)
        });
        let currents: Vec<_> = members.filter_map(|(_, host)| host.current.as_ref()).collect();

        let endpoint = |url: Url| Url { tls: cluster.tls.enabled, ..url }.to_string();
        let advertised =
            currents.iter().flat_map(|current| current.flags.urls("advertise-client-urls"));
        let dropped = self.membership.evictions.iter().filter(|eviction| eviction.dropped);
        let dead = dropped.filter_map(|eviction| eviction.peer_url.clone());
        let dead = dead.map(|url| Url { port: cluster.etcd.client_port, ..url });
        let old: BTreeSet<_> = advertised.chain(dead).map(endpoint).collect();
        let new: BTreeSet<_> =
            cluster.members.iter().map(|member| endpoint(cluster.client_url(member))).collect();
        if !old.is_subset(&new) {
            let list = new.iter().map(String::as_str).join(",");
            self.builder.warn(format!("clients' endpoint lists must change, to {list}"));
            if old.is_disjoint(&new) {
                self.builder.consent(Consent::Cutoff, "none of today's endpoints remains");
            }
        }

        self.warn_api_servers(!old.is_subset(&new));

        let Some(trust) = &self.trust else { return };
        for member_host in context.hosts.iter().filter(|host| trust.can_issue(context, host)) {
            let inherited =
                member_host.observed.certificates.as_ref().filter(|all| all.are_copies());
            if let Some(Ok(server)) = inherited.map(|all| &all.server) {
                lost_names(&mut self.builder, cluster, member_host, server);
            }
        }
        self.warn_of_the_new_ca(trust);
        revocation::ask_before_revoking(&mut self.builder, context);
        revocation::warn_of_own_lists(&mut self.builder, context, &trust.ledger);
        revocation::warn_of_unknown_leavers(&mut self.builder, context, &trust.ledger);
        if let Some(cause) = &trust.peer_port_stays_open {
            self.builder.warn(format!("the peer port admits any client's certificate: {cause}"));
        }
        let mut listeners =
            currents.iter().flat_map(|current| current.flags.urls("listen-client-urls"));
        if listeners.any(|url| !url.tls) && !cluster.tls.allow_plain_clients {
            let why = "clients without TLS are turned away (`tls.allow_plain_clients: true` \
                       serves them while they move)";
            self.builder.consent(Consent::Cutoff, why);
        }
        if currents.iter().flat_map(|current| &current.trust).any(|ca| !trust.bundle.contains(ca)) {
            let trusted = |signer: &String| trust.bundle.iter().any(|ca| ca.fingerprint == *signer);
            let clients = context.seen.clients(context.run_inputs.now);
            let stranded = clients.iter().filter(|(_, client)| !trusted(&client.signer));
            let stranded: Vec<_> = stranded.map(|(name, _)| name.as_str()).collect();
            let mut why = "clients that lack the new ca.pem cannot verify the members, and certificates from the CA that is dropped stop working".to_owned();
            if !stranded.is_empty() {
                why = format!("{why}; still on it: {}", abridged(&stranded));
                self.builder.warn(format!(
                    "these clients still have a certificate from the old CA: {}",
                    stranded.join(", ")
                ));
            }
            self.builder.consent(Consent::Cutoff, why);
        }
    }

    fn warn_of_the_new_ca(&mut self, trust: &Trust) {
        let Self { context, builder, .. } = self;
        let signed = context.record.and_then(|record| record.authorities.first());
        if trust.create && signed.is_some() && context.seen.controller.key_missing.is_some() {
            builder.warn("the present CA's key is not on this machine; once the new CA has replaced it, whoever \
                 holds that key can no longer issue certificates for this cluster");
        }
        for host in self.rollouts.iter().map(|rollout| rollout.host) {
            let expiring = trust
                .older_server(host.observed)
                .filter(|leaf| leaf.is_expiring(&context.cluster.tls, host.observed.clock));
            match (trust.member_certificates(context, host).server, expiring) {
                (ServerPair::MovesToNewCa, _) => ask_before_moving(builder, &host.id),
                (ServerPair::Kept, Some(leaf)) => {
                    let end = timestamp::date(leaf.not_after);
                    builder.warn(format!(
                        "clients see certificates from the older CA, which expire on {end}; \
                         before then, give them ca.pem and drop that CA"
                    ));
                }
                _ => {}
            }
        }
    }
}
