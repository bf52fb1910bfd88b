//! Distance between the hub and the hosts, or between two groups of hosts.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::network::{HUB_ADDRESS, with_prefix};
use crate::process::{Run, script};
use crate::{Host, Lab, install_packages, wait_until};

impl Lab {
    /// Lengthens every round trip between the hub and a host, for the rest of the lab's life. The
    /// hosts stay next to each other.
    pub fn add_delay(&self, round_trip: Duration) -> Result<()> {
        let mut delay = self.shared.hub.enter();
        delay.args(script(include_str!("scripts/delay.sh"))).arg(with_prefix(HUB_ADDRESS));
        let said = delay.arg(round_trip.as_millis().to_string()).run().context("cannot delay")?;
        let has_netem = said.is_empty();
        if !has_netem {
            self.connect_taps(round_trip / 2)?;
        }

        self.await_delay(self.hosts(), round_trip)
    }

    /// In place of that, puts these hosts so far from the others and from the hub.
    pub fn add_delay_to(&self, hosts: &[&Host], round_trip: Duration) -> Result<()> {
        let mut zone = self.shared.hub.enter();
        zone.args(script(include_str!("scripts/zone.sh")))
            .args(hosts.iter().map(|host| host.name()));
        zone.run().context("cannot make a zone")?;
        self.connect_taps(round_trip / 2)?;
        self.await_delay(hosts.iter().copied(), round_trip)
    }

    /// This also has every address resolved, which would cost the first caller a round trip.
    fn await_delay<'a>(
        &self,
        hosts: impl IntoIterator<Item = &'a Host>,
        round_trip: Duration,
    ) -> Result<()> {
        let expected = round_trip * 9 / 10..round_trip * 3 / 2;
        for host in hosts {
            let what = format!("a round trip of {round_trip:?} to {}", host.name());
            wait_until(&what, Duration::from_secs(30), || {
                self.in_hub(|| {
                    let (sshd, began) = ((host.address(), 22).into(), Instant::now());
                    let call = TcpStream::connect_timeout(&sshd, expected.end * 2);
                    (call.is_ok() && expected.contains(&began.elapsed())).then_some(())
                })
            })?;
        }
        Ok(())
    }

    /// vde's own wirefilter writes with one thread both ways, and so locks up under an upload.
    fn connect_taps(&self, one_way: Duration) -> Result<()> {
        install_packages(&["vdeplug"])?;
        let plug = |tap: &str| -> Result<Child> {
            let mut plug = self.shared.hub.enter();
            plug.args(["vde_plug", &format!("tap://{tap}")]);
            plug.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            plug.spawn().context("cannot start vde_plug")
        };
        let (mut near, mut far) = (plug("near")?, plug("far")?);
        relay(near.stdout.take().zip(far.stdin.take()).context("no pipes")?, one_way);
        relay(far.stdout.take().zip(near.stdin.take()).context("no pipes")?, one_way);
        // They end with the lab's other processes.
        thread::spawn(move || (near.wait(), far.wait()));
        Ok(())
    }
}

/// Passes every byte on after `delay`, until either end closes.
fn relay(
    (mut from, mut to): (impl Read + Send + 'static, impl Write + Send + 'static),
    delay: Duration,
) {
    let (sender, under_way) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        under_way.into_iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        })
    });
}
