//! The keys of an inventory. The comments on fields are what editors show from the schema.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use provision_spec::{Arch, Version};
use schemars::JsonSchema;
use serde::Deserialize;

use super::data_dir::{DataDir, InstallDir};
use super::values::{Checksum, HostKey, Jump, Login, Origin, SettingValue, SshHost};
use crate::input::{Field, LocalPath, Optional, Pairs, or_empty};
use crate::input::{KeySyntax, SecretSyntax};
use crate::{Address, HostKeys, Name, Window};

/// An etcd cluster, as etcdctl-provision should make it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "etcdctl-provision inventory")]
pub(super) struct Inventory {
    /// A file of defaults, or a list of them. Mappings are merged key by key, and lists are replaced.
    #[serde(default, rename = "extends")]
    #[schemars(with = "Option<Bases>")]
    _extends: serde::de::IgnoredAny,
    /// The cluster's name. It cannot change once the cluster exists.
    pub name: Field<Name>,
    /// Set to true once the cluster exists and matters: it is then never bootstrapped or reset.
    #[serde(default)]
    pub protect: Optional<bool>,
    /// Which etcd to run, and how.
    pub etcd: Etcd,
    /// How to reach the hosts. What is left out comes from ~/.ssh/config and the SSH agent.
    #[serde(default, deserialize_with = "or_empty")]
    pub ssh: Ssh,
    /// Certificates for clients and peers.
    #[serde(default, deserialize_with = "or_empty")]
    pub tls: Tls,
    /// One entry for each host. Their order means nothing.
    #[schemars(with = "Vec<Member>", length(min = 1))]
    pub members: serde_saphyr::Spanned<Vec<Member>>,
    /// Which members should lead.
    #[serde(default, deserialize_with = "or_empty")]
    pub leader: Leader,
    /// When upkeep may be done unasked.
    #[serde(default, deserialize_with = "or_empty")]
    pub maintenance: Maintenance,
    /// Turns etcd's authentication on, with these users and roles. It needs TLS.
    #[schemars(with = "Option<super::auth::AuthSyntax>")]
    pub auth: Option<serde_saphyr::Spanned<super::auth::AuthSyntax>>,
    /// Snapshots that the members take on a schedule, and a store that is apart from the hosts.
    #[schemars(with = "Option<super::backup::BackupSyntax>")]
    pub backup: Option<serde_saphyr::Spanned<super::backup::BackupSyntax>>,
    /// Files of further tasks for the hosts.
    #[serde(default, deserialize_with = "or_empty")]
    pub playbooks: Vec<Field<LocalPath>>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only the schema knows it, as bases are merged before this is read")]
enum Bases {
    One(String),
    Several(Vec<String>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Leader {
    /// Zones or members, the best first. Runs leave leadership with the first that has a member serving.
    #[serde(deserialize_with = "or_empty")]
    pub prefer: Vec<Field<Name>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Maintenance {
    /// When `apply --watch` may defragment, such as `Sat,Sun 02:00-05:00`, in UTC. Default: at any time.
    pub window: Optional<Window>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Etcd {
    /// An exact release from 3.4 to 3.7, such as 3.5.33.
    pub version: Field<Version>,
    /// A folder of binaries, a release tarball or a URL; may hold {version} and {arch}. Default: the upstream release.
    #[serde(default)]
    pub source: Optional<Origin>,
    /// The SHA-256 of the tarball for each architecture.
    #[serde(default, deserialize_with = "or_empty")]
    pub sha256: Pairs<Arch, Checksum>,
    /// The systemd unit's name, without .service. Default: etcd.
    #[serde(default)]
    pub service: Optional<Name>,
    /// Where members keep their data. Default: `/var/lib/<service>`.
    #[serde(default)]
    pub data_dir: Optional<DataDir>,
    /// A separate folder for the write-ahead log. Default: none.
    #[serde(default)]
    pub wal_dir: Optional<DataDir>,
    /// The binaries go into a folder `etcdctl-provision` in here, which has to allow running them. Default: /opt.
    #[serde(default)]
    pub install_dir: Optional<InstallDir>,
    /// The port that clients dial. Default: 2379.
    #[serde(default)]
    pub client_port: Optional<NonZeroU16>,
    /// The port that members dial. Default: 2380.
    #[serde(default)]
    pub peer_port: Optional<NonZeroU16>,
    /// A further port for /metrics and /health. Default: none.
    #[serde(default)]
    pub metrics_port: Optional<NonZeroU16>,
    /// etcd's own flags, without the dashes in front. They are checked against the version.
    #[serde(default, deserialize_with = "or_empty")]
    pub settings: Pairs<String, SettingValue>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ssh {
    /// The address, or the alias in ~/.ssh/config, to connect to. Default: the member's address.
    pub host: Optional<SshHost>,
    /// The account to log in as. Anyone but root uses sudo.
    pub user: Optional<Login>,
    /// The port of sshd.
    pub port: Optional<NonZeroU16>,
    /// A private key file.
    pub key: Optional<LocalPath>,
    /// The file of known host keys.
    pub known_hosts: Optional<LocalPath>,
    /// Whether to refuse or to record a host that is not yet known. A changed key is always refused.
    pub host_keys: Optional<HostKeys>,
    /// The one key that the host may present: a public key, or its SHA256: fingerprint.
    pub host_key: Optional<HostKey>,
    /// A host to connect through, as `[user@]host[:port]`.
    pub jump: Optional<Jump>,
    /// Where to find the login password.
    pub password: SecretSyntax,
    /// Where to find the password for sudo.
    pub sudo_password: SecretSyntax,
    /// Over a slow link, whether hosts may pass uploads on to each other. Default: true.
    pub relay: Optional<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tls {
    /// Mutual TLS for clients and peers; false gives plain HTTP. Default: true.
    pub enabled: Optional<bool>,
    /// Also serve clients without TLS or a certificate, while they move over. Default: false.
    pub allow_plain_clients: Optional<bool>,
    /// Where the CA and client certificates are kept on this machine. Default: `pki/<name>`.
    pub dir: Optional<LocalPath>,
    /// Your own CA. Default: one is made on the first apply.
    pub ca: Option<Ca>,
    /// Files of further CAs to accept.
    #[serde(deserialize_with = "or_empty")]
    pub trust: Vec<Field<LocalPath>>,
    /// Further names and addresses for members' certificates, such as a load balancer's.
    #[serde(deserialize_with = "or_empty")]
    pub sans: Vec<Field<Address>>,
    /// How long issued certificates last. Default: 730d.
    pub valid_for: Optional<Duration>,
    /// How long before it expires a certificate is renewed. Default: a quarter of valid_for.
    pub renew_before: Optional<Duration>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ca {
    /// The CA's certificate, in PEM.
    pub cert: Field<LocalPath>,
    /// The CA's key: a path, or a secret. It is read only to issue certificates.
    #[serde(default)]
    pub key: KeySyntax,
    /// In place of the key: a program and its arguments. It gets a CSR on stdin and prints the certificate.
    pub sign: Option<Vec<Field<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Member {
    /// The member's name in etcd.
    pub name: Field<Name>,
    /// The IP address or DNS name that peers and clients dial.
    pub address: Field<Address>,
    /// What fails together with it, such as a data centre or a rack.
    #[serde(default)]
    pub zone: Optional<Name>,
    /// The IP address to listen on. Default: the address, if the host has it.
    #[serde(default)]
    pub listen: Optional<IpAddr>,
    /// Replaces keys of the cluster's ssh for this member.
    #[serde(default, deserialize_with = "or_empty")]
    pub ssh: Ssh,
    /// Replaces etcd.data_dir for this member.
    #[serde(default)]
    pub data_dir: Optional<DataDir>,
    /// Replaces etcd.wal_dir for this member.
    #[serde(default)]
    pub wal_dir: Optional<DataDir>,
    /// Adds to or replaces etcd.settings for this member.
    #[serde(default, deserialize_with = "or_empty")]
    pub settings: Pairs<String, SettingValue>,
}
