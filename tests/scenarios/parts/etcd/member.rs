//! A real etcd on a loopback address of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{self, Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use provision_etcd::{Client, Credentials, Dial, Error, Stream};
use provision_lab::Release;
use provision_pki::{Authority, Pair, San, Subject, Usage};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::support::now;

pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Etcd {
    pub release: Release,
    pub ca: Option<Authority>,
    pub address: SocketAddr,
    pub peer_url: String,
    dir: TempDir,
    process: Option<Child>,
}

impl Etcd {
    pub fn new(release: &Release, tls: bool) -> Self {
        // Nothing else binds this address, so its ports stay free across a restart.
        static NEXT: AtomicU8 = AtomicU8::new(2);
        let [.., high, low] = process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, NEXT.fetch_add(1, Ordering::Relaxed), high, low);
        let ports = [(); 2].map(|()| TcpListener::bind((ip, 0)).unwrap());
        let [address, peer] = ports.map(|port| port.local_addr().unwrap());
        Self {
            release: release.clone(),
            ca: tls.then(new_ca),
            address,
            peer_url: format!("http://{peer}"),
            dir: TempDir::new().unwrap(),
            process: None,
        }
    }

    /// Starts a cluster of one, and returns a client once it serves.
    pub async fn found(&mut self) -> Client {
        self.start("a", &format!("a={}", self.peer_url), "new");
        let client = self.client("root");
        settled(&client).await;
        client
    }

    pub fn start(&mut self, name: &str, cluster: &str, state: &str) {
        let (client, peer) = (self.client_url(), &self.peer_url);
        let mut flags = format!(
            "--name={name} --data-dir=data --initial-cluster={cluster} \
             --initial-cluster-state={state} --listen-client-urls={client} \
             --advertise-client-urls={client} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --quota-backend-bytes=1000000 \
             --heartbeat-interval=50 --election-timeout=500 --strict-reconfig-check=false"
        );
        if self.ca.is_some() {
            self.install("server");
            flags += " --cert-file=server.pem --key-file=server.key --trusted-ca-file=ca.pem \
                      --client-cert-auth";
        }
        let log = File::create(self.dir.path().join("log")).unwrap();
        self.process = Some(self.command("etcd", &flags).stderr(log).spawn().unwrap());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Writes a new pair under this name, and returns its certificate.
    pub fn install(&self, name: &str) -> String {
        let ca = self.ca.as_ref().unwrap();
        let pair = self.issue(ca, name);
        fs::write(self.dir.path().join("ca.pem"), ca.cert_pem()).unwrap();
        fs::write(self.dir.path().join(format!("{name}.pem")), &pair.cert).unwrap();
        fs::write(self.dir.path().join(format!("{name}.key")), pair.key.expose()).unwrap();
        pair.cert
    }

    /// Runs the stock etcdctl as root, and returns whether it succeeded.
    pub fn etcdctl(&self, args: &str) -> bool {
        let mut args = format!("--endpoints={} {args}", self.client_url());
        if self.ca.is_some() {
            self.install("root");
            args += " --cacert=ca.pem --cert=root.pem --key=root.key";
        }
        self.command("etcdctl", &args).output().unwrap().status.success()
    }

    pub fn client(&self, user: &str) -> Client {
        self.client_with(self.ca.as_ref().map(|ca| self.credentials(ca, user)).as_ref())
    }

    pub fn client_with(&self, credentials: Option<&Credentials>) -> Client {
        Client::new(dial(self.address), credentials).unwrap().with_deadline(PATIENCE)
    }

    pub fn credentials(&self, signer: &Authority, user: &str) -> Credentials {
        let pair = self.issue(signer, user);
        Credentials {
            trust_pem: self.ca.as_ref().unwrap().cert_pem().to_owned(),
            cert_pem: pair.cert,
            key_pem: pair.key.expose().to_owned(),
            server_name: self.address.ip().to_string(),
        }
    }

    fn issue(&self, ca: &Authority, name: &str) -> Pair {
        let subject = Subject {
            common_name: name.to_owned(),
            sans: vec![San::Ip(self.address.ip())],
            usage: Usage::ServerAndClient,
        };
        ca.issue(&subject, now(), Duration::from_secs(3600)).unwrap()
    }

    fn client_url(&self) -> String {
        format!("{}://{}", if self.ca.is_some() { "https" } else { "http" }, self.address)
    }

    fn command(&self, tool: &str, args: &str) -> Command {
        let mut command = Command::new(self.release.dir.join(tool));
        command.args(args.split_whitespace()).current_dir(&self.dir).env_clear();
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.dir.path().join("log")).unwrap_or_default());
        }
    }
}

pub fn new_ca() -> Authority {
    Authority::generate("test", now()).unwrap()
}

pub fn dial(address: SocketAddr) -> Dial {
    Arc::new(move || {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Box<dyn Stream>)
        })
    })
}

/// Waits until the member serves a read through raft.
///
/// Raft drops a change of members without a word until it has marked the one before as applied, or
/// a new leader's log. Before 3.6, etcd answers sooner than that. This read does not.
pub async fn settled(client: &Client) -> &Client {
    until(async || client.linearizable_read().await).await;
    client
}

pub async fn until<T>(attempt: impl AsyncFn() -> Result<T, Error>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(Instant::now() < deadline, "gave up waiting: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
