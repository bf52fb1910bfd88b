//! Clients that write through etcd's JSON gateway, and so share no code with the product.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow};
use provision_lab::Host;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::bed::{Bed, PKI, endpoint};

const PACE: Duration = Duration::from_millis(10);
/// A write that meets a change of leader may be dropped without an answer, and the wait for it
/// counts as a stall.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Writer {
    agent: ureq::Agent,
    url: String,
}

impl Writer {
    pub fn new(bed: &Bed, host: &Host, patience: Duration) -> Result<Self> {
        let file = |name: &str| fs::read(bed.lab.dir().join(PKI).join(format!("{name}.pem")));
        let certificate = |name| anyhow::Ok(Certificate::from_pem(&file(name)?)?);
        let key = PrivateKey::from_pem(&file("admin-key")?)?;
        // It fails only if an earlier writer has done it.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[certificate("ca")?]))
            .client_cert(Some(ClientCert::new_with_certs(&[certificate("admin")?], key)));
        let config = ureq::Agent::config_builder().tls_config(tls.build()).proxy(None);
        let agent = config.timeout_global(Some(patience)).build().into();
        Ok(Self { agent, url: format!("{}/v3/kv", endpoint(host)) })
    }

    /// Only on the hub's network. The value is in Base64.
    pub fn put(&self, value: &str) -> Result<()> {
        self.call("put", format!(r#"{{"key": "YmVuY2g=", "value": "{value}"}}"#))
    }

    pub fn put_many(&self, keys: std::ops::Range<usize>, value: &str) -> Result<()> {
        self.put_each(keys.map(|key| (key, value.to_owned())))
    }

    /// Values of so many groups of three bytes. Half of each is noise, so that compression has
    /// about the work that it has on real data.
    pub fn fill(&self, keys: std::ops::Range<usize>, quads: usize) -> Result<()> {
        let mut seed = keys.end as u64;
        let mut value = || {
            let noise = (0..quads * 2).map(|_| {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                char::from(b'a' + ((seed >> 33) % 26) as u8)
            });
            noise.collect::<String>() + &"AA".repeat(quads)
        };
        keys.step_by(125)
            .try_for_each(|key| self.put_each((key..key + 125).map(|key| (key, value()))))
    }

    /// In one transaction, under `key/`. Digits are Base64 too.
    fn put_each(&self, pairs: impl Iterator<Item = (usize, String)>) -> Result<()> {
        let puts = pairs.map(|(key, value)| {
            format!(r#"{{"request_put": {{"key": "a2V5L2tr{key:08}", "value": "{value}"}}}}"#)
        });
        self.call("txn", format!(r#"{{"success": [{}]}}"#, Vec::from_iter(puts).join(",")))
    }

    /// All under `key/`, in one revision.
    pub fn delete_many(&self) -> Result<()> {
        self.call("deleterange", r#"{"key": "a2V5Lw==", "range_end": "a2V5MA=="}"#.into())
    }

    /// The longest that any write takes until `stop`.
    pub fn slowest(&self, stop: &AtomicBool) -> Result<Duration> {
        let mut slowest = Duration::ZERO;
        while !stop.load(SeqCst) {
            let began = Instant::now();
            self.put("")?;
            slowest = slowest.max(began.elapsed());
            thread::sleep(PACE);
        }
        Ok(slowest)
    }

    fn call(&self, method: &str, request: String) -> Result<()> {
        self.agent
            .post(format!("{}/{method}", self.url))
            .send(request)?
            .body_mut()
            .read_to_vec()?;
        Ok(())
    }

    /// A process's first TLS handshake takes longer than any stall, and is not the cluster's doing.
    fn connect(&self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            match self.put("") {
                Err(_) if Instant::now() < deadline => thread::sleep(PACE),
                outcome => return outcome,
            }
        }
    }

    fn acknowledgements(&self, stop: &AtomicBool) -> Vec<Instant> {
        let mut times = Vec::new();
        while !stop.load(SeqCst) {
            times.extend(self.put("").ok().map(|()| Instant::now()));
            thread::sleep(PACE);
        }
        times
    }
}

/// A time in which no member acknowledged a write.
#[derive(Clone, Copy)]
pub struct Stall {
    pub began: SystemTime,
    pub lasted: Duration,
}

pub fn longest_stall(
    bed: &Bed,
    hosts: &[Host],
    work: impl FnOnce() -> Result<()>,
) -> Result<Stall> {
    let writers = hosts.iter().map(|host| Writer::new(bed, host, PATIENCE));
    let (writers, stop) = (writers.collect::<Result<Vec<_>>>()?, &AtomicBool::new(false));
    bed.lab.in_hub(|| writers.iter().try_for_each(Writer::connect))??;
    thread::scope(|scope| {
        let writing = writers
            .iter()
            .map(|writer| scope.spawn(move || bed.lab.in_hub(|| writer.acknowledgements(stop))));
        let writing: Vec<_> = writing.collect();
        // With both ends in the list, writes that never succeed count as one long stall.
        let (began, outcome) = (Instant::now(), work());
        let mut times = vec![began, Instant::now()];
        stop.store(true, SeqCst);
        outcome?;
        for thread in writing {
            times.extend(thread.join().map_err(|_| anyhow!("a writer panicked"))??);
        }
        times.sort();
        let gaps = times.windows(2).map(|pair| (pair[1] - pair[0], pair[0]));
        let (lasted, from) = gaps.max().unwrap_or((Duration::ZERO, began));
        Ok(Stall { began: SystemTime::now() - from.elapsed(), lasted })
    })
}
