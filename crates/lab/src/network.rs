//! A host's network: its link, addresses and packet filter.
//!
//! Addresses and rules belong to the namespace, which outlives power cycles and reinstalls.

use std::fs::{self, OpenOptions};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, script};
use crate::{Host, wait_until};

/// From the range that is reserved for benchmarks, which no real network routes.
pub(crate) const HUB_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const PREFIX_LENGTH: u32 = 15;
const FIRST_HOST: u8 = 11;

pub(crate) fn host_address(index: usize) -> Result<Ipv4Addr> {
    let last = u8::try_from(index).ok().and_then(|index| index.checked_add(FIRST_HOST));
    Ok(Ipv4Addr::new(198, 18, 0, last.context("a lab has room for 245 hosts")?))
}

pub(crate) fn with_prefix(address: Ipv4Addr) -> String {
    format!("{address}/{PREFIX_LENGTH}")
}

impl Host {
    /// Pulls the cable at the hub's end. The host runs on.
    pub fn link_down(&self) -> Result<()> {
        self.set_link("down")
    }

    /// Plugs the cable back in.
    pub fn link_up(&self) -> Result<()> {
        self.set_link("up")?;
        // The kernel tells the bridge about a new carrier up to a second later.
        wait_until("the hub to forward", Duration::from_secs(30), || {
            let mut bridge = self.shared.hub.enter_network();
            let port = bridge.args(["bridge", "link", "show", "dev", self.name()]).run()?;
            Ok(String::from_utf8_lossy(&port).contains("state forwarding").then_some(()))
        })
    }

    /// Gives the host one more address from 198.18.0.0/15, known to have its host key.
    pub fn add_address(&self, address: Ipv4Addr) -> Result<()> {
        ensure!(
            (address.to_bits() ^ HUB_ADDRESS.to_bits()).leading_zeros() >= PREFIX_LENGTH,
            "{address} is outside the lab's network, 198.18.0.0/{PREFIX_LENGTH}"
        );
        self.change_address("add", address)?;
        // The address may have been another host's a moment ago.
        let forget =
            "ip neighbour flush to \"$1\" && ip -all netns exec ip neighbour flush to \"$1\"";
        self.shared.hub.enter().args(script(forget)).arg(address.to_string()).run()?;
        self.make_known(address)
    }

    /// Takes an address away, which may be the one that the host began with.
    pub fn remove_address(&self, address: Ipv4Addr) -> Result<()> {
        self.change_address("delete", address)
    }

    /// Loads nftables rules, written as for `nft -f`.
    pub fn nft(&self, rules: &str) -> Result<()> {
        let result = self.on_own_network().args(["nft", "-f", "-"]).feed(rules.as_bytes())?.run();
        result.map(drop).with_context(|| format!("cannot load rules on {}", self.name()))
    }

    /// Silently drops what arrives for a TCP port, from one address or from all other machines.
    pub fn drop_inbound(&self, port: u16, from: Option<Ipv4Addr>) -> Result<()> {
        let source = from.map(|address| format!("ip saddr {address}")).unwrap_or_default();
        self.nft(&format!(
            "add table inet lab
             add chain inet lab input {{ type filter hook input priority 0; }}
             add rule inet lab input iifname eth0 {source} tcp dport {port} drop\n"
        ))
    }

    /// Removes all nftables rules.
    pub fn clear_rules(&self) -> Result<()> {
        self.nft("flush ruleset\n")
    }

    pub(crate) fn plug_in(&self) -> Result<()> {
        let mut plug = self.shared.hub.enter();
        plug.args(script(include_str!("scripts/plug.sh")));
        plug.arg(self.name()).arg(with_prefix(self.address())).run()?;
        self.make_known(self.address())
    }

    /// Asks over the host's loopback, so that no rule or change of address gets in the way.
    pub(crate) fn sshd_answers(&self) -> Result<bool> {
        let namespace = self.shared.hub.outside(self.namespace().as_ref());
        crate::hub::on_network(&namespace, || greets(Ipv4Addr::LOCALHOST).is_ok())
    }

    fn make_known(&self, address: Ipv4Addr) -> Result<()> {
        let line = format!("{address} {}\n", self.host_key()?);
        let mut file =
            OpenOptions::new().create(true).append(true).open(self.shared.known_hosts())?;
        Ok(file.write_all(line.as_bytes())?)
    }

    /// The public host key, as in `known_hosts`: `ssh-ed25519 AAAA…`.
    pub fn host_key(&self) -> Result<String> {
        Ok(fs::read_to_string(self.key_file().with_extension("pub"))?.trim().to_owned())
    }

    fn set_link(&self, state: &str) -> Result<()> {
        let mut ip = self.shared.hub.enter_network();
        ip.args(["ip", "link", "set", self.name(), state]).run()?;
        Ok(())
    }

    fn change_address(&self, verb: &str, address: Ipv4Addr) -> Result<()> {
        let mut ip = self.on_own_network();
        let result = ip.args(["ip", "address", verb, &with_prefix(address), "dev", "eth0"]).run();
        result.map(drop).with_context(|| format!("cannot {verb} {address} on {}", self.name()))
    }

    fn namespace(&self) -> String {
        format!("/run/netns/{}", self.name())
    }

    /// Runs a program of this machine in the host's network namespace.
    fn on_own_network(&self) -> Command {
        let mut command = self.shared.hub.enter();
        command.arg("nsenter").arg(format!("--net={}", self.namespace())).arg("--");
        command
    }
}

fn greets(address: Ipv4Addr) -> std::io::Result<()> {
    let patience = Duration::from_secs(5);
    let mut stream = TcpStream::connect_timeout(&(address, 22).into(), patience)?;
    stream.set_read_timeout(Some(patience))?;
    stream.read_exact(&mut [0; 4])
}
