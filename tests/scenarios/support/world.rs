//! A lab with an inventory in it, and the product and etcdctl to run against it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use provision_lab::{Entry, Host, Lab, Release, wait_until};
use serde_json::{Value, json};

use super::layouts::OLD_PKI;
use super::run::finished_step;
use super::{DEADLINE, Layout, Run, product};

pub struct World {
    pub lab: Lab,
    foreign: Option<Foreign>,
}

/// A cluster that something else has built.
struct Foreign {
    layout: Layout,
    /// Stands in for `cluster.yaml` until there is one.
    inventory: Value,
}

/// The files with which the tests' own clients reach the cluster, from the lab's folder.
pub(super) struct Credentials {
    pub ca: String,
    pub cert: String,
    pub key: String,
}

impl World {
    /// Bare hosts, and `cluster.yaml` for the cluster `lab`: a member on each of the first
    /// `members` hosts, with TLS, the newest etcd and a sudo user. `etcd1` is on host 0.
    pub fn new(hosts: usize, members: usize) -> Result<Self> {
        let world = Self { lab: Lab::boot(hosts)?, foreign: None };
        let lab = &world.lab;
        let inventory = json!({
            "name": "lab",
            "etcd": {},
            "ssh": {"user": "ops", "key": lab.key(), "known_hosts": lab.known_hosts()},
        });
        world.write("cluster.yaml", &inventory.to_string());
        world.set_release(&Release::v3_5()?);
        world.set_members(0..members);
        Ok(world)
    }

    /// The same, applied.
    pub fn running(hosts: usize, members: usize) -> Result<Self> {
        let world = Self::new(hosts, members)?;
        world.apply("");
        Ok(world)
    }

    /// A healthy cluster that is not ours, and no `cluster.yaml`. `ssh ADDRESS` reaches each host
    /// as a sudo user. If the layout has TLS, `etcdctl` and the writer use its old client
    /// certificate for good.
    pub fn foreign(layout: Layout, members: usize, release: &Release) -> Result<Self> {
        Self::foreign_among(members, layout, members, release)
    }

    /// The same on the first `members` of more hosts.
    pub fn foreign_among(
        hosts: usize,
        layout: Layout,
        members: usize,
        release: &Release,
    ) -> Result<Self> {
        let lab = Lab::boot(hosts)?;
        layout.install(&lab, &Vec::from_iter(0..members), release)?;
        let member = |index| json!({"name": layout.member_name(index), "address": lab.host(index).address()});
        let inventory = json!({
            "name": "lab",
            "etcd": {"version": release.version, "source": release.dir},
            "tls": {"enabled": layout.has_tls()},
            "members": Vec::from_iter((0..members).map(member)),
        });
        let world = Self { lab, foreign: Some(Foreign { layout, inventory }) };
        world.write_ssh_config("");
        world.await_healthy()?;
        Ok(world)
    }

    /// The certificate and key of the CA that a foreign cluster began with.
    pub fn old_ca(&self) -> (PathBuf, PathBuf) {
        (self.path(OLD_PKI).join("ca.pem"), self.path(OLD_PKI).join("ca-key.pem"))
    }

    /// Writes `~/.ssh/config`: `blocks`, then the user `ops`, the lab's key and its known hosts.
    pub fn write_ssh_config(&self, blocks: &str) {
        let (key, known_hosts) = (self.lab.key().display(), self.lab.known_hosts().display());
        let text = format!(
            "{blocks}\nHost *\n User ops\n IdentityFile {key}\n UserKnownHostsFile {known_hosts}\n"
        );
        self.write(self.lab.home().join(".ssh/config").to_str().unwrap(), &text);
    }

    pub fn host(&self, index: usize) -> &Host {
        self.lab.host(index)
    }

    /// A path in the inventory's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.lab.dir().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// `cluster.yaml`, which may be what `import` printed. Until a foreign cluster has one, this
    /// is the least that describes it.
    pub fn inventory(&self) -> Value {
        match (std::fs::read_to_string(self.path("cluster.yaml")), &self.foreign) {
            (Err(_), Some(foreign)) => foreign.inventory.clone(),
            (text, _) => serde_saphyr::from_str(&text.unwrap()).unwrap(),
        }
    }

    /// The inventory is written as JSON, which is YAML too. A watcher never sees half an edit.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut inventory = self.inventory();
        change(&mut inventory);
        self.write(".edited", &format!("{inventory:#}\n"));
        std::fs::rename(self.path(".edited"), self.path("cluster.yaml")).unwrap();
    }

    pub fn set_release(&self, release: &Release) {
        self.edit(|it| {
            (it["etcd"]["version"], it["etcd"]["source"]) =
                (json!(release.version), json!(release.dir))
        });
    }

    /// In a foreign cluster, members that stay keep their entries, and new ones get its kind of name.
    pub fn set_members(&self, hosts: impl IntoIterator<Item = usize>) {
        let before = self.inventory();
        let member = |index: usize| {
            let address = json!(self.host(index).address());
            let Some(Foreign { layout, .. }) = &self.foreign else {
                return json!({"name": format!("etcd{}", index + 1), "address": address});
            };
            let kept =
                before["members"].as_array().unwrap().iter().find(|it| it["address"] == address);
            kept.cloned().unwrap_or(json!({"name": layout.member_name(index), "address": address}))
        };
        self.edit(|it| it["members"] = hosts.into_iter().map(member).collect());
    }

    pub fn set_setting(&self, name: &str, value: Value) {
        self.edit(|it| it["etcd"]["settings"][name] = value);
    }

    /// The product, in the hub's namespace and the inventory's folder.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.lab.command(product());
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        let mut command = self.command(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Applies, and checks that the plan was the truth: the steps that ran are the ones it
    /// showed, each after those it needs, and the next plan is empty.
    #[track_caller]
    pub fn apply(&self, flags: &str) -> Run {
        let run = self.as_planned(&format!("apply {flags}"));
        let next = self.run(&format!("apply {flags} --dry-run --format json")).exits(0);
        assert_eq!(next.steps(), [""; 0], "after {run}");
        run
    }

    /// Runs a changing command after its dry run, and checks that it did what that showed.
    #[track_caller]
    pub fn as_planned(&self, command: &str) -> Run {
        let plan = self.run(&format!("{command} --dry-run --format json")).exits(0);
        let run = self.run(&format!("{command} --format json")).exits(0);
        let done = run.done();
        assert_eq!(BTreeSet::from_iter(&done), BTreeSet::from_iter(&plan.steps()), "{plan}\n{run}");
        let position = |id: &Value| done.iter().position(|done| id == done);
        for step in plan.json()["steps"].as_array().unwrap() {
            let early = step["needs"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| position(it) > position(&step["id"]));
            assert_eq!(early, None, "{} ran too early in {run}", step["id"]);
        }
        run
    }

    /// Runs a command again and again, with a SIGKILL after each step that has not yet had one,
    /// until a run gets to its end. `between` is called after each kill.
    #[track_caller]
    pub fn kill_after_each_step(
        &self,
        arguments: &str,
        mut between: impl FnMut(),
    ) -> BTreeSet<String> {
        let mut killed_after = BTreeSet::new();
        while let Some(step) = self.kill_after(arguments, |step| !killed_after.contains(step)) {
            killed_after.insert(step);
            between();
        }
        killed_after
    }

    /// Kills a command after the first step that is `chosen`, and returns that step. A command
    /// that has no such step has to succeed.
    #[track_caller]
    pub fn kill_after(&self, arguments: &str, chosen: impl Fn(&str) -> bool) -> Option<String> {
        let mut child = self.spawn(arguments);
        let mut said = String::new();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let step = lines.find_map(|line| {
            said += &format!("{line}\n");
            finished_step(&line).filter(|step| chosen(step))
        });
        println!("$ {arguments}\n{said}");
        if step.is_some() {
            child.kill().unwrap();
        }
        let code = child.wait().unwrap().code();
        assert!(step.is_some() || code == Some(0), "{arguments} -> {code:?}\n{said}");
        step
    }

    /// Runs a command again and again, with a SIGKILL at a seeded instant up to `within` after its
    /// start, at most `kills` times; then once more, to its end.
    #[track_caller]
    pub fn kill_at_random(&self, arguments: &str, mut seed: u64, kills: usize, within: Duration) {
        for _ in 0..kills {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            let mut child = self.spawn(arguments);
            std::thread::sleep(within * (seed >> 54) as u32 / 1024);
            child.kill().unwrap();
            let run = Run::from_output(arguments.into(), &child.wait_with_output().unwrap());
            if run.code.is_some() {
                run.exits(0);
                return;
            }
        }
        self.run(arguments).exits(0);
    }

    /// The inventory's client URLs.
    pub fn endpoints(&self) -> Vec<String> {
        let inventory = self.inventory();
        let scheme = if inventory["tls"]["enabled"] == false { "http" } else { "https" };
        let port = inventory["etcd"]["client_port"].as_u64().unwrap_or(2379);
        let members = inventory["members"].as_array().unwrap().iter();
        members.map(|it| format!("{scheme}://{}:{port}", it["address"].as_str().unwrap())).collect()
    }

    /// The stock etcdctl with no credentials.
    pub fn bare_etcdctl(&self, arguments: &str) -> Run {
        self.bare_etcdctl_of(&Release::v3_5().unwrap(), arguments)
    }

    fn bare_etcdctl_of(&self, release: &Release, arguments: &str) -> Run {
        let mut command = self.lab.command(release.dir.join("etcdctl"));
        if !arguments.contains("--endpoints") {
            command.arg(format!("--endpoints={}", self.endpoints().join(",")));
        }
        Run::of(command.args(arguments.split_whitespace()))
    }

    /// The admin's, or those that the clients of a foreign cluster have always had.
    pub(super) fn credentials(&self) -> Credentials {
        let (folder, pair) = match &self.foreign {
            Some(foreign) if foreign.layout.has_tls() => (OLD_PKI.to_owned(), "client"),
            _ => (format!("pki/{}", self.inventory()["name"].as_str().unwrap()), "admin"),
        };
        Credentials {
            ca: format!("{folder}/ca.pem"),
            cert: format!("{folder}/{pair}.pem"),
            key: format!("{folder}/{pair}-key.pem"),
        }
    }

    /// The stock etcdctl, with the [`World::credentials`].
    pub fn etcdctl(&self, arguments: &str) -> Run {
        self.etcdctl_of(&Release::v3_5().unwrap(), arguments)
    }

    pub fn etcdctl_of(&self, release: &Release, arguments: &str) -> Run {
        if self.inventory()["tls"]["enabled"] == false {
            return self.bare_etcdctl_of(release, arguments);
        }
        let Credentials { ca, cert, key } = self.credentials();
        self.bare_etcdctl_of(
            release,
            &format!("--cacert={ca} --cert={cert} --key={key} {arguments}"),
        )
    }

    #[track_caller]
    pub fn get(&self, key: &str) -> String {
        self.etcdctl(&format!("get {key} --print-value-only")).exits(0).stdout.trim().to_owned()
    }

    /// etcd's member IDs, by name.
    pub fn member_ids(&self) -> BTreeMap<String, u64> {
        let list = self.etcdctl("member list -w json").exits(0).json();
        let members = list["members"].as_array().unwrap().iter();
        members
            .map(|it| (it["name"].as_str().unwrap_or_default().into(), it["ID"].as_u64().unwrap()))
            .collect()
    }

    /// etcdctl finds exactly the inventory's members, all voters, all healthy, on its version.
    #[track_caller]
    pub fn assert_healthy(&self) {
        self.etcdctl("endpoint health").exits(0);
        let inventory = self.inventory();
        let names = inventory["members"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned());
        assert_eq!(self.member_ids().into_keys().collect::<BTreeSet<_>>(), names.collect());
        for member in self.etcdctl("endpoint status -w json").exits(0).json().as_array().unwrap() {
            assert_eq!(member["Status"]["version"], inventory["etcd"]["version"]);
            assert_eq!(member["Status"]["isLearner"], Value::Null);
        }
    }

    pub fn await_healthy(&self) -> Result<()> {
        let healthy = || {
            Ok((self.etcdctl("endpoint health --command-timeout=1s").code == Some(0)).then_some(()))
        };
        wait_until("etcdctl finds every member healthy", DEADLINE, healthy)
    }

    /// The process ID of etcd on each of these hosts, which is 0 where it does not run.
    pub fn pids(&self, hosts: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let pid = |index| self.host(index).sh("systemctl show -p MainPID --value etcd").unwrap();
        hosts.into_iter().map(|index| pid(index).trim().parse().unwrap()).collect()
    }

    /// How each host differs from the image.
    pub fn files(&self) -> Vec<BTreeMap<PathBuf, Entry>> {
        self.lab.hosts().iter().map(|host| host.files().unwrap()).collect()
    }

    /// Runs `work` once the hosts are at rest, and checks that it wrote no file on any of them,
    /// etcd's own data aside.
    #[track_caller]
    pub fn untouched_by<T>(&self, work: impl FnOnce() -> T) -> T {
        let stamps = || {
            let hosts = self.lab.hosts().iter().map(|host| host.stamped_files().unwrap());
            let not_data =
                |path: &PathBuf| !path.iter().any(|part| part == "member" || part == "wal");
            hosts
                .map(|files| files.into_iter().filter(|it| not_data(&it.0)).collect())
                .collect::<Vec<BTreeMap<_, _>>>()
        };
        self.lab.hosts().iter().try_for_each(Host::await_rest).unwrap();
        let before = stamps();
        let result = work();
        for (before, after) in before.iter().zip(stamps()) {
            let written = before
                .keys()
                .chain(after.keys())
                .find(|path| before.get(*path) != after.get(*path));
            assert_eq!(written, None, "a host was written to");
        }
        result
    }
}
