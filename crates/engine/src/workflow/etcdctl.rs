//! Runs the cluster's own etcdctl on a member's host, with the root certificate that is kept there.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use provision_etcd::Login;
use provision_inventory::{Address, Cluster, Member, Url};
use provision_plan::safety::unhealthy_reason;
use provision_plan::state::{Code, Flags, HostId, Record};
use provision_ssh::{Dialer, Host, InputPace, Options, Prompter};
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;

use crate::service::status::{STATUS_SCRIPT, status_from};
use crate::session::{CHANGE_DEADLINE, Node, Script, root_password, target};
use crate::{Event, Events, Failure, clock};

/// How long a member has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

/// A member's host, ready to run etcdctl.
pub struct Remote<'a> {
    cluster: &'a Cluster,
    found: Found<'a>,
    /// A shell runs one script at a time, so stdin needs a connection of its own.
    feeder: Host,
    endpoints: Vec<Url>,
    root_password: Option<String>,
}

#[derive(Debug)]
pub struct Ended {
    pub status: i32,
    pub stderr: String,
}

/// A member whose etcd runs.
struct Found<'a> {
    member: &'a Member,
    node: Node,
    /// Where its own host is sure to reach it.
    url: Url,
    /// Why it does not serve.
    unhealthy_reason: Option<String>,
}

impl<'a> Remote<'a> {
    /// With `only`, etcdctl runs on that member's host and talks to no other.
    pub async fn connect(
        cluster: &'a Cluster,
        only: Option<&'a Member>,
        prompter: Option<Arc<dyn Prompter>>,
        events: &Events,
    ) -> Result<Self, Failure> {
        let options = Options { prompter, remember_new_keys: false, ..Options::default() };
        let dialer = Dialer::new(options);
        let members = only.map_or(cluster.members.as_slice(), std::slice::from_ref);
        let root_password = root_password(cluster, events);
        let login = root_password.clone().map(|password| Arc::new(Login::new(password)));
        let found = choose(cluster, members, &dialer, login.as_ref()).await?;
        found.node.ssh().notes().iter().for_each(|note| events(Event::Note(note)));
        if let Some(unhealthy_reason) = &found.unhealthy_reason {
            events(Event::Note(&format!(
                "etcdctl runs on {}, which {unhealthy_reason}",
                found.member.name
            )));
        }
        let endpoint = |member: &Member| match member.name == found.member.name {
            true => found.url.clone(),
            false => Url { tls: found.url.tls, ..cluster.client_url(member) },
        };
        let endpoints = members.iter().map(endpoint).collect();
        Ok(Self {
            cluster,
            feeder: dial(&dialer, found.member).await?,
            found,
            endpoints,
            root_password,
        })
    }

    pub fn member(&self) -> &Member {
        self.found.member
    }

    /// Returns when etcdctl ends, whether or not `stdin` has.
    pub async fn run(
        &self,
        arguments: &[String],
        stdin: mpsc::Receiver<Vec<u8>>,
        stdout: impl AsyncWrite + Unpin + Send,
    ) -> Result<Ended, Failure> {
        let mut library = Script::reading(self.cluster, &[include_str!("etcdctl.sh")]);
        library.set("pipes", format!("/run/etcdctl-provision-{}", clock::random_token()?));
        let node = &self.found.node;
        node.change(library.clone().call("make_pipes", &[])).await?;

        let mut script = library.clone();
        let (arguments, login) = take_login(arguments);
        let root = self.root_password.as_deref().map(|password| ["root", password]);
        let [user, password] = login.or(root).unwrap_or_default();
        script.set("user", user);
        script.set("password", password);
        script.call_with("run_etcdctl", self.flags(&arguments).iter().chain(&arguments));
        let ssh = node.ssh();
        let output = tokio::select! {
            biased;
            output = ssh.run_streaming(script.text(), stdout, None) => output,
            Err(error) = self.feed(&library, stdin) => Err(error),
        };
        let output = output.map_err(|error| {
            let hint = "etcdctl may have done its work; look before you run it again";
            Failure::failed(Code::SshLost, format!("{}: {error}", node.id), hint)
        })?;
        Ok(Ended { status: output.status, stderr: output.stderr })
    }

    /// Ends an etcdctl that is still running.
    pub async fn close(self) {
        let ssh = self.found.node.ssh();
        tokio::join!(ssh.close(), self.feeder.close());
    }

    /// These come first, so that the user's own certificate flags win.
    fn flags(&self, arguments: &[String]) -> Vec<String> {
        let mut flags = Vec::new();
        // A second --endpoints would add to the first.
        let mut own = arguments.iter().take_while(|word| *word != "--");
        if !own.any(|word| word == "--endpoints" || word.starts_with("--endpoints=")) {
            let urls: Vec<_> = self.endpoints.iter().map(Url::to_string).collect();
            flags.push(format!("--endpoints={}", urls.join(",")));
        }
        if self.found.url.tls {
            let config = self.cluster.config_dir();
            flags.push(format!("--cacert={config}/current/ca.pem"));
            flags.push(format!("--cert={config}/tls/root.pem"));
            flags.push(format!("--key={config}/tls/root-key.pem"));
        }
        flags
    }

    /// A script here fails only once etcdctl has stopped reading, which is no error. A lost
    /// connection is one: etcdctl must not take half of its input for the whole.
    async fn feed(
        &self,
        library: &Script,
        mut stdin: mpsc::Receiver<Vec<u8>>,
    ) -> Result<Infallible, provision_ssh::RunError> {
        let (mut feed, mut end) = (library.clone(), library.clone());
        let feed = feed.call("feed_input", &[]).text();
        while let Some(chunk) = stdin.recv().await {
            let size = chunk.len() as u64;
            let fed = self.feeder.run_with_input(
                feed,
                InputPace::Uneven,
                chunk.as_slice(),
                size,
                CHANGE_DEADLINE,
            );
            match fed.await {
                Ok(output) if output.status == 0 => {}
                // `watch` reads nothing, and may run for as long as it likes.
                Ok(_) | Err(provision_ssh::RunError::Timeout(_)) => {
                    return std::future::pending().await;
                }
                Err(error) => return Err(error),
            }
        }
        self.feeder.run(end.call("end_input", &[]).text(), CHANGE_DEADLINE).await?;
        std::future::pending().await
    }
}

/// The arguments without `--user` and `--password`, and the values of those if either is there.
/// Every user of the host can read an argv.
fn take_login(arguments: &[String]) -> (Vec<String>, Option<[&str; 2]>) {
    let (mut rest, mut login, mut words) = (Vec::new(), None::<[&str; 2]>, arguments.iter());
    while let Some(word) = words.next() {
        let (flag, attached) =
            word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        let is_login = ["--user", "--password"].contains(&flag);
        match is_login.then(|| attached.or_else(|| words.next().map(String::as_str))).flatten() {
            Some(value) => {
                let [user, password] = login.get_or_insert_default();
                *(if flag == "--user" { user } else { password }) = value;
            }
            None => rest.push(word.clone()),
        }
        if word == "--" {
            rest.extend(words.by_ref().cloned());
        }
    }
    (rest, login)
}

/// The first member to be found serving. Failing that, one that runs, as etcdctl is also for
/// looking into a cluster that has no quorum.
async fn choose<'a>(
    cluster: &Cluster,
    members: &'a [Member],
    dialer: &Dialer,
    login: Option<&Arc<Login>>,
) -> Result<Found<'a>, Failure> {
    let (mut waiting, mut probes) = (members.iter(), FuturesUnordered::new());
    let (mut running, mut failures) = (None, Vec::new());
    loop {
        probes.extend(waiting.next().map(|member| probe(cluster, member, dialer, login)));
        match tokio::time::timeout(HEAD_START, probes.next()).await {
            Ok(Some(Ok(found))) if found.unhealthy_reason.is_none() => return Ok(found),
            Ok(Some(Ok(found))) => running = running.or(Some(found)),
            Ok(Some(Err(failure))) => failures.push(failure),
            Ok(None) => break,
            Err(_) => {}
        }
    }
    running.ok_or_else(|| match failures.as_slice() {
        [first, rest @ ..] if rest.iter().all(|other| other == first) => first.clone(),
        _ => Failure::failed(Code::MemberDown, "no member can run etcdctl", "run `doctor`")
            .with_evidence(failures.iter().map(|failure| failure.message.clone())),
    })
}

async fn probe<'a>(
    cluster: &Cluster,
    member: &'a Member,
    dialer: &Dialer,
    login: Option<&Arc<Login>>,
) -> Result<Found<'a>, Failure> {
    let mut node = Node::new(HostId::from(&member.name), dial(dialer, member).await?);
    node.login = login.cloned();
    let mut script = Script::reading(cluster, &[STATUS_SCRIPT]);
    script.call("see_status", &[]).call(r#"emit_file record "$config/record.json""#, &[]);
    let facts = node.read_partly(&script).await?;

    let name = &member.name;
    let record = facts.file("record").and_then(|text| Record::parse(text).ok());
    if record.is_none_or(|record| record.cluster != cluster.name) {
        let message = format!("the host of {name} is no member of the cluster {}", cluster.name);
        return Err(Failure::failed(Code::MemberDown, message, "run `status`"));
    }
    let [command_line, _] = facts.one("process").unwrap_or_default();
    let url = own_url(&Flags::parse(command_line.lines())).ok_or_else(|| {
        Failure::failed(Code::MemberDown, format!("{name} is not running"), "run `doctor`")
    })?;
    let unhealthy_reason = unhealthy_reason(Some(&status_from(&node, &facts).await?))
        .map(|condition| condition.to_string());
    Ok(Found { member, node, url, unhealthy_reason })
}

async fn dial(dialer: &Dialer, member: &Member) -> Result<Host, Failure> {
    dialer.connect(&target::target(&member.ssh, &member.address)?).await.map_err(|error| {
        Failure::failed(Code::SshUnreachable, format!("{}: {error}", member.name), error.hint)
    })
}

/// The advertised URL where that is the host's own. Behind NAT it is not, and loopback has to do.
fn own_url(flags: &Flags) -> Option<Url> {
    let listening = flags.urls("listen-client-urls");
    let best = listening.iter().max_by_key(|url| url.tls)?;
    let loopback = Url { host: Address::Ip(Ipv4Addr::LOCALHOST.into()), ..best.clone() };
    let mut advertised = flags.urls("advertise-client-urls").into_iter();
    Some(advertised.find(|url| listening.contains(url)).unwrap_or(loopback))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_leaves_the_arguments_and_nothing_else_does() {
        for (given, rest, login) in [
            ("--user app:a=b get key", "get key", Some(["app:a=b", ""])),
            ("get --password=a=b key --user=app", "get key", Some(["app", "a=b"])),
            ("put -- --user value", "put -- --user value", None),
            ("get key --user", "get key --user", None),
        ] {
            let arguments = Vec::from_iter(given.split(' ').map(String::from));
            let taken = take_login(&arguments);
            assert_eq!((taken.0.join(" ").as_str(), taken.1), (rest, login));
        }
    }
}
