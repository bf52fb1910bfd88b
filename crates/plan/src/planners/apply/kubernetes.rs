//! What a plan means for the API servers on the cluster's hosts. Their files are never edited.

use itertools::Itertools;

use super::Planner;
use crate::state::kubernetes::{api_server_edit, client_urls, consumers, kubeadm_config_edit};
use crate::state::{list, timestamp};
use crate::step::Consent;

impl Planner<'_> {
    /// `endpoints_change` says that some endpoint of today's goes.
    pub(super) fn warn_api_servers(&mut self, endpoints_change: bool) {
        let (cluster, builder) = (self.context.cluster, &mut self.builder);
        let (all, wanted) = (consumers(cluster, self.context.seen), client_urls(cluster));
        let mut adopted = self.adopting.into_iter().flat_map(|pending| pending.values());
        let takes_pods = adopted.any(|files| files.container.iter().any(|it| it.is_static_pod));

        let mut cut_off = all.clone();
        cut_off.retain(|consumer| consumer.members_reached(cluster) == 0);
        let todays = cut_off.iter().flat_map(|consumer| &consumer.server.endpoints);
        let both = todays.chain(&wanted).cloned().unique_by(ToString::to_string).collect_vec();
        if let Some(edit) = api_server_edit(&cut_off, &both) {
            let hosts =
                list(cut_off.iter().map(|consumer| consumer.id).dedup()).unwrap_or_default();
            let why = format!("no member that stays is known to the API server on {hosts}");
            builder.consent(Consent::Cutoff, why);
            builder.warn(format!("to keep Kubernetes up, before this plan runs: {edit}"));
        }
        if !endpoints_change && !takes_pods {
            return;
        }

        let mut behind = all.clone();
        behind.retain(|consumer| {
            endpoints_change || consumer.members_reached(cluster) < cluster.members.len()
        });
        let when = if endpoints_change {
            "for Kubernetes, after this plan"
        } else {
            "best before this plan, as an API server waits while its only member restarts"
        };
        if let Some(edit) = api_server_edit(&behind, &wanted) {
            builder.warn(format!("{when}: {edit}"));
        }
        if all.iter().any(|consumer| consumer.host.kubernetes.has_kubeadm) {
            let edit = kubeadm_config_edit(cluster, &all);
            builder.warn(format!("after this plan, and before kubeadm runs again: {edit}"));
        }
        let ends = all.iter().filter_map(|consumer| {
            Some((consumer.server.not_after?, consumer.server.cert_file.as_ref()?))
        });
        if let Some((end, file)) = ends.min().filter(|_| takes_pods) {
            builder.warn(format!(
                "after this, kubeadm no longer renews {file}. It expires on {}; `doctor` warns in time, and \
                 says how to renew it",
                timestamp::date(end)
            ));
        }
    }
}
