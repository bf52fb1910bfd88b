//! A lab with an inventory in it, and the product to run against it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::Result;
use provision_lab::{FileState, Host, Lab, Release, System};
use serde_json::{Value, json};

use super::layouts::OLD_PKI;
use super::{Layout, Run, VERBOSE, is_full_tier, product};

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
        Self::on(System::Debian12, hosts, members)
    }

    /// The same on hosts of another system.
    pub fn on(system: System, hosts: usize, members: usize) -> Result<Self> {
        let world = Self { lab: Lab::boot_as(system, hosts)?, foreign: None };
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

    /// The same, applied. That a first plan is the truth has scenarios of its own.
    pub fn running(hosts: usize, members: usize) -> Result<Self> {
        let world = Self::new(hosts, members)?;
        if is_full_tier() {
            world.apply("")
        } else {
            world.as_shown("apply")
        };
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
        let lab = Lab::boot_as(layout.system(), hosts)?;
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
        self.edit(|inventory| {
            (inventory["etcd"]["version"], inventory["etcd"]["source"]) =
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
            let kept = before["members"]
                .as_array()
                .unwrap()
                .iter()
                .find(|member| member["address"] == address);
            kept.cloned().unwrap_or(json!({"name": layout.member_name(index), "address": address}))
        };
        self.edit(|inventory| inventory["members"] = hosts.into_iter().map(member).collect());
    }

    pub fn set_setting(&self, name: &str, value: Value) {
        self.edit(|inventory| inventory["etcd"]["settings"][name] = value);
    }

    /// The product, in the hub's namespace and the inventory's folder. It names each step that ends.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.lab.command(product());
        command.args(arguments.split_whitespace()).env(VERBOSE, "1");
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
        let command = format!("apply {flags}");
        let run = if is_full_tier() { self.as_planned(&command) } else { self.as_shown(&command) };
        // A run without a step was that next plan itself.
        if !run.steps().is_empty() {
            let next = self.run(&format!("{command} --dry-run --format json")).exits(0);
            assert_eq!(next.steps(), [""; 0], "after {run}");
        }
        run
    }

    /// Runs a changing command after its dry run, and checks that it did what that showed.
    #[track_caller]
    pub fn as_planned(&self, command: &str) -> Run {
        let plan = self.run(&format!("{command} --dry-run --format json")).exits(0);
        let run = self.as_shown(command);
        let outline = |run: &Run| -> Vec<Value> {
            let steps = run.json()["steps"].as_array().unwrap().clone();
            steps.iter().map(|step| json!([step["id"], step["needs"]])).collect()
        };
        assert_eq!(outline(&run), outline(&plan), "{plan}\n{run}");
        run
    }

    /// Runs a changing command, and checks what it did against the plan in its own result.
    #[track_caller]
    fn as_shown(&self, command: &str) -> Run {
        let run = self.run(&format!("{command} --format json")).exits(0);
        let done = run.done();
        assert_eq!(BTreeSet::from_iter(&done), BTreeSet::from_iter(&run.steps()), "{run}");
        let position = |id: &Value| done.iter().position(|done| id == done);
        for step in run.json()["steps"].as_array().unwrap() {
            let early = step["needs"]
                .as_array()
                .unwrap()
                .iter()
                .find(|need| position(need) > position(&step["id"]));
            assert_eq!(early, None, "{} ran too early in {run}", step["id"]);
        }
        run
    }

    /// The inventory's client URLs.
    pub fn endpoints(&self) -> Vec<String> {
        let inventory = self.inventory();
        let scheme = if inventory["tls"]["enabled"] == false { "http" } else { "https" };
        let port = inventory["etcd"]["client_port"].as_u64().unwrap_or(2379);
        let members = inventory["members"].as_array().unwrap().iter();
        members
            .map(|member| format!("{scheme}://{}:{port}", member["address"].as_str().unwrap()))
            .collect()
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

    /// The process ID of etcd on each of these hosts, which is 0 where it does not run.
    pub fn pids(&self, hosts: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let pid = |index| self.host(index).sh("systemctl show -p MainPID --value etcd").unwrap();
        hosts.into_iter().map(|index| pid(index).trim().parse().unwrap()).collect()
    }

    /// How each host differs from the image.
    pub fn files(&self) -> Vec<BTreeMap<PathBuf, FileState>> {
        self.lab.hosts().iter().map(|host| host.files().unwrap()).collect()
    }

    /// Waits until no host is starting a unit, or still at work for a run that was killed.
    pub fn await_rest(&self) -> Result<()> {
        self.lab.hosts().iter().try_for_each(Host::await_rest)
    }

    /// Runs `work` once the hosts are at rest, and checks that it wrote no file on any of them,
    /// the data of etcd, Docker and the kubelet aside.
    #[track_caller]
    pub fn untouched_by<T>(&self, work: impl FnOnce() -> T) -> T {
        let stamps = || {
            let hosts = self.lab.hosts().iter().map(|host| host.stamped_files().unwrap());
            let not_data = |path: &PathBuf| {
                !path.iter().any(|part| {
                    ["member", "wal", "docker", "kubelet"].map(AsRef::as_ref).contains(&part)
                })
            };
            hosts
                .map(|files| files.into_iter().filter(|file| not_data(&file.0)).collect())
                .collect::<Vec<BTreeMap<_, _>>>()
        };
        self.await_rest().unwrap();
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
