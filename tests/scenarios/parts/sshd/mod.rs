//! The SSH crate against real sshd on lab hosts.

mod logins;
mod outages;
mod routes;
mod shells;

use std::{
    collections::VecDeque,
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use provision_lab::Lab;
use provision_ssh::{
    ConnectError, Dialer, Environment, Host, InputPace, Options, Prompter, Secret, Stage, Target,
};

const LONG: Duration = Duration::from_secs(60);

/// Boots a lab and runs `test` on its network.
fn with_lab(hosts: usize, test: impl AsyncFnOnce(&Lab) + Send) {
    let lab = Lab::boot(hosts).unwrap();
    let run = || tokio::runtime::Runtime::new().unwrap().block_on(test(&lab));
    lab.in_hub(run).unwrap();
}

fn dialer_with(lab: &Lab, options: Options) -> Dialer {
    Dialer::with_environment(options, Environment { home: lab.home().into(), agent: None })
}

fn dialer(lab: &Lab) -> Dialer {
    dialer_with(lab, Options::default())
}

fn target(lab: &Lab, index: usize, user: &str) -> Target {
    Target {
        host: lab.host(index).address().to_string(),
        user: Some(user.into()),
        key: Some(lab.key().into()),
        known_hosts: Some(lab.known_hosts().into()),
        ..Target::default()
    }
}

fn secret(text: &str) -> Option<Secret> {
    Some(Secret::new(text.into()))
}

/// Starts one more sshd on the first host, and returns the way to it.
fn sshd(lab: &Lab, port: u16, user: &str, config: &str) -> Target {
    let file = format!("/etc/ssh/sshd_{port}");
    let base = "HostKey /etc/ssh/ssh_host_ed25519_key\nUsePAM yes\nPidFile none";
    lab.host(0).write(&file, format!("Port {port}\n{config}\n{base}\n")).unwrap();
    let listens =
        format!("timeout 30 sh -c 'until ss -ltn | grep -q \":{port} \"; do sleep .01; done'");
    lab.host(0).sh(&format!("/usr/sbin/sshd -f {file}; {listens}")).unwrap();
    Target { port: Some(port), ..target(lab, 0, user) }
}

/// Runs a script on this machine, in the lab's home.
fn local(lab: &Lab, script: &str) -> String {
    let output = lab.command("sh").args(["-ec", script]).current_dir(lab.home()).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn ssh_config(lab: &Lab, text: &str) {
    fs::create_dir_all(lab.home().join(".ssh")).unwrap();
    fs::write(lab.home().join(".ssh/config"), text).unwrap();
}

async fn stdout(host: &Host, script: &str) -> String {
    String::from_utf8(host.run(script, LONG).await.unwrap().stdout).unwrap()
}

async fn works(dialer: &Dialer, target: &Target) -> Host {
    let host = dialer.connect(target).await.unwrap();
    assert_eq!(stdout(&host, "id -u").await, "0\n");
    host
}

async fn fails(dialer: &Dialer, target: &Target, stage: Stage, text: &str) -> ConnectError {
    let error = dialer.connect(target).await.unwrap_err();
    assert!(error.stage == stage && error.message.contains(text), "wanted {text:?}: {error:?}");
    error
}

/// A person with a list of answers.
struct Typist(Mutex<VecDeque<&'static str>>);

impl Typist {
    fn options(answers: &[&'static str]) -> (Arc<Self>, Options) {
        let typist = Arc::new(Self(Mutex::new(answers.iter().copied().collect())));
        (typist.clone(), Options { prompter: Some(typist), ..Options::default() })
    }

    fn is_done(&self) -> bool {
        self.0.lock().unwrap().is_empty()
    }
}

impl Prompter for Typist {
    fn ask(&self, _prompt: &str, echo: bool) -> Option<String> {
        assert!(!echo);
        self.0.lock().unwrap().pop_front().map(Into::into)
    }
}
