//! The variables that templates see.

use minijinja::{Value, context};
use provision_spec::{Arch, Tool};

use crate::{Cluster, HostPath, Member};

/// What the planner works out for the built-in playbooks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rendered {
    /// etcd's flags, one on each line.
    pub flags: String,
    /// The CAs that the member accepts, in PEM.
    pub trust: String,
    pub arch: Arch,
    /// The edition that the cluster was built with. A built-in template or task that changes keeps
    /// its old text for the earlier ones, as in `{% if rendered.edition >= 2 %}`.
    pub edition: u32,
}

pub(crate) struct Context {
    pub user: Value,
    pub builtin: Value,
}

impl Context {
    pub fn new(cluster: &Cluster, member: &Member, rendered: &Rendered) -> Self {
        let etcd = &cluster.etcd;
        let peer = |member: &Member| {
            context! {
                name => member.name.as_str(),
                address => member.address,
                client_url => cluster.client_url(member),
                peer_url => cluster.peer_url(member),
            }
        };
        let shared = context! {
            name => cluster.name.as_str(),
            version => etcd.version,
            service => etcd.service.as_str(),
            config_dir => cluster.config_dir(),
            install_dir => cluster.install_dir(),
            client_port => etcd.client_port,
            peer_port => etcd.peer_port,
            metrics_port => etcd.metrics_port,
            tls => cluster.tls.enabled,
            tools => Tool::of(etcd.version),
            members => cluster.members.iter().map(peer).collect::<Value>(),
        };
        let own = context! {
            name => member.name.as_str(),
            address => member.address,
            client_url => cluster.client_url(member),
            peer_url => cluster.peer_url(member),
            data_dir => member.data_dir.as_str(),
            wal_dir => member.wal_dir.as_ref().map(HostPath::as_str),
        };
        let is_unsupported = rendered.arch.needs_unsupported_arch(etcd.version);
        let rendered = context! {
            flags => rendered.flags,
            trust => rendered.trust, edition => rendered.edition,
            unsupported_arch => if is_unsupported { rendered.arch.name() } else { "" },
        };
        Self {
            user: context! { cluster => shared, member => own },
            builtin: context! { cluster => shared, member => own, rendered, backup => cluster.backup },
        }
    }
}

impl Default for Rendered {
    /// For a host that has not been seen.
    fn default() -> Self {
        let edition = provision_spec::DEFAULTS_EDITION;
        Self { flags: String::new(), trust: String::new(), arch: Arch::Amd64, edition }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_templates_know_the_clusters_edition() {
        let inventory = crate::starter("main");
        let cluster =
            crate::parse(inventory, "cluster.yaml".as_ref(), crate::Access::Anywhere).unwrap();
        let unit = |edition| {
            let context = Context::new(
                &cluster,
                &cluster.members[0],
                &Rendered { edition, ..Rendered::default() },
            );
            minijinja::Environment::new()
                .render_str("{% if rendered.edition >= 2 %}Nice=-5{% endif %}", context.builtin)
                .unwrap()
        };
        assert_eq!([unit(1), unit(2)], ["", "Nice=-5"]);
    }
}
