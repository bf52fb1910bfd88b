//! Has a certificate signed: with the CA's key, or by the user's program.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use provision_inventory::Cluster;
use provision_pki::{Csr, Pair, San, Usage};
use provision_plan::state::{Code, Subject};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::Failure;

const DEADLINE: Duration = Duration::from_secs(120);
const LARGEST_OUTPUT: u64 = 1 << 20;

pub(crate) fn to_pki(subject: &Subject) -> provision_pki::Subject {
    let san = |name: &String| name.parse().map_or_else(|_| San::Dns(name.clone()), San::Ip);
    provision_pki::Subject {
        common_name: subject.common_name.clone(),
        sans: subject.sans.iter().map(san).collect(),
        usage: if subject.server { Usage::ServerAndClient } else { Usage::Client },
    }
}

pub(crate) fn from_pki(subject: &provision_pki::Subject) -> Subject {
    Subject {
        common_name: subject.common_name.clone(),
        sans: subject.sans.iter().map(ToString::to_string).collect(),
        server: subject.usage == Usage::ServerAndClient,
    }
}

/// `tls.ca.sign`.
pub(crate) struct Program<'a> {
    pub cluster: &'a Cluster,
    pub path: &'a Path,
    pub arguments: &'a [String],
    /// The CAs of `tls.ca.cert`, the one that signs first.
    pub chain: &'a str,
}

impl Program<'_> {
    /// `kind` is `server`, `peer`, `root` or `client`. `now` is the time of whoever will check it.
    pub async fn sign(
        &self,
        kind: &str,
        subject: &Subject,
        valid_for: Duration,
        now: impl Fn() -> i64,
    ) -> Result<Pair, Failure> {
        let (csr, key) = Csr::generate(&to_pki(subject))?;
        let (ips, dns): (Vec<_>, Vec<_>) =
            csr.subject.sans.iter().partition(|san| matches!(san, San::Ip(_)));
        let variables = [
            ("CLUSTER", self.cluster.name.to_string()),
            ("KIND", kind.to_owned()),
            ("COMMON_NAME", subject.common_name.clone()),
            ("DNS_NAMES", dns.iter().join(",")),
            ("IP_ADDRESSES", ips.iter().join(",")),
            ("USAGES", if subject.server { "server,client" } else { "client" }.to_owned()),
            ("SECONDS", valid_for.as_secs().to_string()),
        ];
        let mut command = Command::new(self.path);
        command.args(self.arguments).current_dir(&self.cluster.folder);
        command.envs(variables.map(|(name, value)| (format!("CERT_{name}"), value)));
        let answer = self.run(command, &csr.pem).await?;
        let cert = csr.accept(&answer, self.chain, now()).map_err(|error| {
            let program = self.path.display();
            let message =
                format!("the {kind} certificate that {program} returned cannot be used: {error}");
            let hint = match error {
                provision_pki::Error::NoCertificate => {
                    "have it print the certificate to stdout, in PEM".into()
                }
                _ => error.hint(),
            };
            Failure::failed(Code::Pki, message, hint)
        })?;
        Ok(Pair { cert, key })
    }

    async fn run(&self, mut command: Command, csr: &str) -> Result<String, Failure> {
        let fail = |what: String| {
            let hint =
                "put that right, and run the same command again; tls.ca.sign names the program";
            Failure::failed(Code::Pki, format!("{} {what}", self.path.display()), hint)
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.kill_on_drop(true).spawn();
        let mut child = child.map_err(|cause| fail(format!("cannot be run: {cause}")))?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program that does not read it says what is wrong by how it ends.
                let _ = stdin.write_all(csr.as_bytes()).await;
            }
        };
        let whole = async { tokio::join!(feed, read(stdout), read(stderr), child.wait()) };
        let ended = tokio::time::timeout(DEADLINE, whole).await;
        let ((), answer, complaints, status) = ended
            .map_err(|_| fail(format!("has not answered in {} seconds", DEADLINE.as_secs())))?;
        match status.map_err(|cause| fail(format!("cannot be waited for: {cause}")))? {
            status if status.success() => Ok(answer),
            status => {
                let lines = complaints.lines().filter(|line| !line.trim().is_empty());
                let evidence = lines.tail(8).map(str::to_owned);
                Err(fail(format!("has failed ({status})")).with_evidence(evidence))
            }
        }
    }
}

/// What is cut short fails later, as a certificate that is damaged or a program that is killed.
async fn read(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(LARGEST_OUTPUT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
