//! Distance between the hub and the hosts.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::network::{HUB_ADDRESS, with_prefix};
use crate::process::{Run, script};
use crate::{Lab, install_packages, wait_until};

impl Lab {
    /// Lengthens every round trip between the hub and a host, for the rest of the lab's life. The
    /// hosts stay next to each other. Returns the name of the means: netem, or else wirefilter.
    pub fn add_delay(&self, round_trip: Duration) -> Result<String> {
        install_packages(&["vde2"])?;
        let mut delay = self.site.hub.enter();
        delay.args(script(include_str!("scripts/delay.sh"))).arg(with_prefix(HUB_ADDRESS));
        let means = delay.arg(round_trip.as_millis().to_string()).run().context("cannot delay")?;

        // This also has every address resolved, which would cost the first caller a round trip.
        let expected = round_trip * 9 / 10..round_trip * 3 / 2;
        for host in self.hosts() {
            let what = format!("a round trip of {round_trip:?} to {}", host.name());
            wait_until(&what, Duration::from_secs(30), || {
                self.in_hub(|| {
                    let (sshd, began) = ((host.address(), 22).into(), Instant::now());
                    let call = TcpStream::connect_timeout(&sshd, expected.end * 2);
                    (call.is_ok() && expected.contains(&began.elapsed())).then_some(())
                })
            })?;
        }
        Ok(String::from_utf8_lossy(&means).trim().to_owned())
    }
}
