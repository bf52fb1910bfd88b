//! A client that writes all the time and counts the voters that are down, through etcd's JSON
//! gateway, so that it shares no code with the product.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::tls::{Certificate, ClientCert, PrivateKey, TlsConfig};

use super::{DEADLINE, World, wait_until};

const PACE: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Writer {
    stop: AtomicBool,
    acknowledged: AtomicUsize,
}

struct StopOnDrop<'a>(&'a Writer);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, SeqCst);
    }
}

impl Writer {
    /// Runs `work` under a writer. Afterwards every acknowledged write has to be there, and at no
    /// moment may more than one voter have been down.
    #[track_caller]
    pub fn during<T>(world: &World, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let writer = Self::default();
        let (result, (written, most_down)) = std::thread::scope(|scope| {
            let stop = StopOnDrop(&writer);
            let thread = scope.spawn(|| world.lab.in_hub(|| writer.write(world)).unwrap());
            let result = writer.await_a_write().and_then(|()| work());
            let result = result.and_then(|value| writer.await_a_write().map(|()| value));
            drop(stop);
            (result, thread.join().unwrap())
        });
        let value = result?;
        let keys = world.etcdctl("get written/ --prefix --keys-only -w json").exits(0).json();
        let kept: BTreeSet<_> = keys["kvs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["key"].as_str().unwrap())
            .collect();
        let lost: Vec<_> = written.iter().filter(|key| !kept.contains(key.as_str())).collect();
        assert!(
            lost.is_empty(),
            "{} of {} acknowledged writes are lost",
            lost.len(),
            written.len()
        );
        assert!(most_down.len() <= 1, "these voters were down together: {most_down:?}");
        world.etcdctl("del written/ --prefix").exits(0);
        Ok(value)
    }

    fn await_a_write(&self) -> Result<()> {
        let before = self.acknowledged.load(SeqCst);
        wait_until("a write is acknowledged", DEADLINE, || {
            Ok((self.acknowledged.load(SeqCst) > before).then_some(()))
        })
    }

    /// Returns the acknowledged keys, and the most voters that were down at once.
    fn write(&self, world: &World) -> (Vec<String>, Vec<SocketAddr>) {
        let (mut written, mut most_down) = (Vec::new(), Vec::new());
        let (mut gateway, mut failures) = (Gateway::new(world, 0), 0);
        for number in 0.. {
            if self.stop.load(SeqCst) {
                break;
            }
            // The member list needs no quorum, so this also sees what stops the writes.
            most_down = std::cmp::max_by_key(most_down, gateway.voters_down(), Vec::len);
            let key = BASE64_STANDARD.encode(format!("written/{number}"));
            if gateway.call("kv/put", &json!({"key": key})).is_some() {
                written.push(key);
                self.acknowledged.fetch_add(1, SeqCst);
            } else {
                failures += 1;
                gateway = Gateway::new(world, failures);
            }
            std::thread::sleep(PACE);
        }
        (written, most_down)
    }
}

impl World {
    /// Calls a method of etcd's that etcdctl has no command for.
    pub fn post(&self, method: &str, request: &str) -> Result<()> {
        let request = serde_json::from_str(request)?;
        let answer = self.lab.in_hub(|| Gateway::new(self, 0).call(method, &request))?;
        anyhow::ensure!(answer.is_some(), "{method} was refused");
        Ok(())
    }

    /// Fetches a page over plain HTTP. The inner error is the server's absence or refusal.
    pub fn page(&self, url: &str) -> Result<Result<String, ureq::Error>> {
        let request = ureq::get(url).config().proxy(None).build();
        self.lab.in_hub(|| request.call()?.body_mut().read_to_string())
    }
}

struct Gateway {
    agent: ureq::Agent,
    url: String,
}

impl Gateway {
    /// Tries the lab's hosts and the inventory's endpoints in turn, with the credentials of the moment.
    fn new(world: &World, turn: usize) -> Self {
        let (credentials, file) =
            (world.credentials(), |name: &str| std::fs::read(world.path(name)).ok());
        let pair = || {
            let cert = Certificate::from_pem(&file(&credentials.cert)?).ok()?;
            Some(ClientCert::new_with_certs(
                &[cert],
                PrivateKey::from_pem(&file(&credentials.key)?).ok()?,
            ))
        };
        let scheme = if pair().is_some() { "https" } else { "http" };
        let mut urls = world.endpoints();
        urls.extend(
            world.lab.hosts().iter().map(|host| format!("{scheme}://{}:2379", host.address())),
        );
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let tls = TlsConfig::builder().client_cert(pair()).disable_verification(true).build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(1)));
        Self { agent: config.build().into(), url: urls.swap_remove(turn % urls.len()) }
    }

    fn call(&self, method: &str, request: &Value) -> Option<Value> {
        let mut response =
            self.agent.post(format!("{}/v3/{method}", self.url)).send(request.to_string()).ok()?;
        serde_json::from_str(&response.body_mut().read_to_string().ok()?).ok()
    }

    fn voters(&self) -> BTreeSet<SocketAddr> {
        let list = self.call("cluster/member/list", &json!({})).unwrap_or_default();
        let voters = list["members"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|member| member["isLearner"] != true);
        voters
            .filter_map(|member| member["peerURLs"][0].as_str()?.split_once("//")?.1.parse().ok())
            .collect()
    }

    /// Looks twice, so that one member going down after another has come up is not counted as two.
    fn voters_down(&self) -> Vec<SocketAddr> {
        let is_down = |peer: &SocketAddr| {
            TcpStream::connect_timeout(peer, Duration::from_millis(300)).is_err()
        };
        let down: Vec<_> = self.voters().into_iter().filter(is_down).collect();
        if down.len() < 2 {
            return down;
        }
        let still = self.voters();
        down.into_iter().filter(|peer| still.contains(peer) && is_down(peer)).collect()
    }
}
