//! From an inventory's SSH settings to a connection.

use provision_inventory::{Address, HostKeys, SecretRef, Ssh};
use provision_plan::state::{Stage, Unreachable};
use provision_ssh::{ConnectError, Secret, Target};

use crate::Failure;

pub(crate) fn target(ssh: &Ssh, address: &Address) -> Result<Target, Failure> {
    let secret = |secret: &Option<SecretRef>| {
        secret.as_ref().map(|source| source.read().map(Secret::new)).transpose()
    };
    Ok(Target {
        host: ssh.host.clone().unwrap_or_else(|| address.to_string()),
        port: ssh.port,
        user: ssh.user.clone(),
        key: ssh.key.clone(),
        known_hosts: ssh.known_hosts.clone(),
        host_keys: ssh.host_keys.as_ref().map(|policy| match policy {
            HostKeys::Strict => provision_ssh::HostKeys::Strict,
            HostKeys::AcceptNew => provision_ssh::HostKeys::AcceptNew,
        }),
        host_key: ssh.host_key.clone(),
        jump: ssh.jump.clone(),
        password: secret(&ssh.password)?,
        sudo_password: secret(&ssh.sudo_password)?,
    })
}

pub(crate) fn unreachable(error: ConnectError) -> Unreachable {
    let stage = match error.stage {
        provision_ssh::Stage::Name => Stage::Name,
        provision_ssh::Stage::Route => Stage::Route,
        provision_ssh::Stage::HostKey => Stage::HostKey,
        provision_ssh::Stage::Login => Stage::Login,
        provision_ssh::Stage::Sudo => Stage::Sudo,
    };
    Unreachable::new(stage, error.to_string(), error.hint)
}
