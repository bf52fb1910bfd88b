//! The hub's way to the hosts: how much it carries, and has carried.

use anyhow::{Context, Result};

use crate::Lab;
use crate::network::HUB_ADDRESS;
use crate::process::{Run, script};

impl Lab {
    /// Has the hosts share one link from the hub, for the rest of the lab's life. They stay as near
    /// to each other as they were. Any delay has to be added first.
    pub fn limit_uplink(&self, megabits: u32) -> Result<()> {
        let mut limit = self.shared.hub.enter();
        limit.args(script(include_str!("scripts/uplink.sh")));
        limit.args([HUB_ADDRESS.to_string(), megabits.to_string()]);
        limit.run().map(drop).context("cannot limit the uplink")
    }

    /// By all that has run in the hub so far, with the headers of IP.
    pub fn bytes_sent(&self) -> Result<u64> {
        let counters =
            self.in_hub(|| std::fs::read_to_string("/proc/thread-self/net/netstat"))??;
        let mut lines =
            counters.lines().filter(|line| line.starts_with("IpExt:")).map(|line| line.split(' '));
        let count = (lines.next().zip(lines.next()))
            .and_then(|(names, values)| names.zip(values).find(|(name, _)| *name == "OutOctets"));
        Ok(count.context("the kernel does not count the bytes sent")?.1.parse()?)
    }
}
