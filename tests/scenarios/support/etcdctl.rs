//! The cluster as the stock etcdctl sees and changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::world::Credentials;
use super::{DEADLINE, Release, Result, Run, Value, World, wait_until};

/// Finding a release's version takes a run of its etcd.
static STOCK: LazyLock<Release> = LazyLock::new(|| Release::v3_5().unwrap());

impl World {
    /// The stock etcdctl with no credentials.
    pub fn bare_etcdctl(&self, arguments: &str) -> Run {
        self.bare_etcdctl_of(&STOCK, arguments)
    }

    fn bare_etcdctl_of(&self, release: &Release, arguments: &str) -> Run {
        let mut command = self.lab.command(release.dir.join("etcdctl"));
        if !arguments.contains("--endpoints") {
            command.arg(format!("--endpoints={}", self.endpoints().join(",")));
        }
        Run::of(command.args(arguments.split_whitespace()))
    }

    /// The stock etcdctl, with the [`World::credentials`].
    pub fn etcdctl(&self, arguments: &str) -> Run {
        self.etcdctl_of(&STOCK, arguments)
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
            .map(|member| {
                (member["name"].as_str().unwrap_or_default().into(), member["ID"].as_u64().unwrap())
            })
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
            .map(|member| member["name"].as_str().unwrap().to_owned());
        assert_eq!(self.member_ids().into_keys().collect::<BTreeSet<_>>(), names.collect());
        for member in self.etcdctl("endpoint status -w json").exits(0).json().as_array().unwrap() {
            assert_eq!(member["Status"]["version"], inventory["etcd"]["version"]);
            assert_eq!(member["Status"]["isLearner"], Value::Null);
        }
    }

    /// Every member has then applied all that was written before.
    pub fn await_healthy(&self) -> Result<()> {
        let healthy = || {
            Ok((self.etcdctl("endpoint health --command-timeout=1s").code == Some(0)).then_some(()))
        };
        wait_until("etcdctl finds every member healthy", DEADLINE, healthy)
    }

    /// Puts values of `size` bytes under one key until etcd refuses them for its quota.
    pub fn fill_database(&self, key: &str, size: usize) -> Result<()> {
        let put = format!("put {key} {}", "x".repeat(size));
        wait_until("the database is full", DEADLINE, || {
            Ok(self.etcdctl(&put).stderr.contains("database space exceeded").then_some(()))
        })
    }

    /// Repeats a `member` command until it has taken effect. etcd takes none in the first seconds
    /// of its peers' connections, and may commit one that it never answers. Only after such an
    /// attempt does "already done" count as success.
    pub fn change_members(&self, command: &str) -> Result<()> {
        let mut unanswered = false;
        wait_until(command, DEADLINE, || {
            let run = self.etcdctl(command);
            let says = |words: &str| run.stderr.contains(words);
            if says("member not found") || says("Peer URLs already exists") {
                anyhow::ensure!(unanswered, "no earlier attempt can have done it: {run}");
                return Ok(Some(()));
            }
            unanswered |= !says("unhealthy cluster");
            Ok((run.code == Some(0)).then_some(()))
        })
    }
}
