//! Choices that work, but are seldom what someone wants in production.

use crate::{Address, Cluster, Member, Source};

pub(super) fn about(cluster: &Cluster) -> Vec<String> {
    let mut warnings = Vec::new();
    let count = cluster.members.len();
    if count.is_multiple_of(2) {
        warnings.push(format!(
            "an even number of members adds no safety: {count} members survive no more failures than {}",
            count - 1
        ));
    }
    if count > 7 {
        warnings.push(format!("{count} members make every write slower; etcd advises 7 at most"));
    }
    for member in cluster.members.iter().filter(|member| count > 1 && is_loopback(member)) {
        warnings
            .push(format!("{} has a loopback address, which its peers cannot dial", member.name));
    }
    if !cluster.tls.enabled {
        warnings.push(
            "TLS is off: traffic is plain HTTP, and anyone who can reach the ports can read and \
             change all data"
                .to_owned(),
        );
    } else if cluster.tls.allow_plain_clients {
        warnings.push(
            "`tls.allow_plain_clients` lets clients in without a certificate; remove it once they \
             all use TLS"
                .to_owned(),
        );
    }
    let is_plain = matches!(&cluster.etcd.source, Source::Url(url) if url.starts_with("http://"));
    if is_plain && cluster.etcd.sha256.is_empty() {
        warnings.push("etcd is downloaded over plain HTTP; pin it with `etcd.sha256`".to_owned());
    }
    warnings.extend(provision_spec::end_of_life(cluster.etcd.version));

    let values = |key| cluster.members.iter().map(move |member| member.settings.get(key));
    if values("unsafe-no-fsync").flatten().any(|value| value.eq_ignore_ascii_case("true")) {
        warnings.push("with `unsafe-no-fsync`, a power cut loses acknowledged writes".to_owned());
    }
    for key in ["heartbeat-interval", "election-timeout"] {
        if values(key).min() != values(key).max() {
            warnings.push(format!("`{key}` differs between members, which can unsettle elections"));
        }
    }
    warnings
}

fn is_loopback(member: &Member) -> bool {
    match &member.address {
        Address::Ip(ip) => ip.is_loopback(),
        Address::Dns(name) => name == "localhost",
    }
}
