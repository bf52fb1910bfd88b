//! The `members` section, with what each member inherits from the cluster.

use std::collections::BTreeMap;

use provision_spec::{DEFAULTS_EDITION, Version, effective_settings, overlay_settings};

use super::data_dir::DataDir;
use super::values::SettingValue;
use super::{Reader, syntax};
use crate::input::{Pairs, span_of, suggest};
use crate::{Cluster, Error, Etcd, HostPath, Member, Name, Ssh};

/// Far more than etcd works well with. It bounds the work that a file can ask of us.
const MAX_MEMBERS: usize = 25;

type Settings = Pairs<String, SettingValue>;

impl Reader<'_> {
    pub(super) fn members(
        &self,
        inventory: &syntax::Inventory,
        etcd: &Etcd,
        ssh: &Ssh,
    ) -> Result<Vec<Member>, Error> {
        let list = &inventory.members.value;
        if !(1..=MAX_MEMBERS).contains(&list.len()) {
            return Err(self.document.error(
                &span_of(&inventory.members.referenced),
                format!("a cluster has 1 to {MAX_MEMBERS} members, not {}", list.len()),
                "list three or five, each with a `name` and an `address`",
            ));
        }
        let mut members: Vec<Member> = Vec::new();
        for written in list {
            let (data_dir, wal_dir) = self.folders(written, &inventory.etcd, etcd)?;
            let member = Member {
                name: self.document.get(&written.name)?,
                address: self.document.get(&written.address)?,
                zone: self.document.optional(&written.zone)?,
                listen: self.document.optional(&written.listen)?,
                ssh: self.ssh(&written.ssh, ssh)?,
                data_dir,
                wal_dir,
                settings: self.settings(
                    &inventory.etcd.settings,
                    &written.settings,
                    etcd.version,
                )?,
            };
            if member.name.as_str() == "root" {
                let cause = "a member cannot be called `root`, the name of etcd's superuser";
                return Err(self.document.error(&written.name.at, cause, "choose another name"));
            }
            for earlier in members.iter().zip(list) {
                self.check_distinct((&member, written), earlier)?;
            }
            members.push(member);
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(members)
    }

    pub(super) fn preferred_leaders(
        &self,
        written: &syntax::Leader,
        cluster: &Cluster,
    ) -> Result<Vec<Name>, Error> {
        let names = cluster.members.iter().map(|member| &member.name);
        let known = Vec::from_iter(cluster.zones().into_iter().chain(names).map(Name::as_str));
        let entries =
            written.prefer.iter().map(|field| match known.contains(&field.text.as_str()) {
                true => self.document.get(field),
                false => Err(self.document.error(
                    &field.at,
                    format!("there is no zone or member `{}`", self.document.get(field)?),
                    suggest(&field.text, &known, "there are"),
                )),
            });
        entries.collect()
    }

    fn check_distinct(
        &self,
        (member, written): (&Member, &syntax::Member),
        (earlier, earlier_written): (&Member, &syntax::Member),
    ) -> Result<(), Error> {
        let route = |member: &Member| {
            let host = member.ssh.host.clone().unwrap_or_else(|| member.address.to_string());
            (host, member.ssh.port, member.ssh.jump.clone())
        };
        // Names become file names, and some controllers' file systems ignore case.
        let (at, what, hint) = if member.name.as_str().eq_ignore_ascii_case(earlier.name.as_str()) {
            (&written.name.at, "name", "give each member a name of its own")
        } else if member.address == earlier.address {
            (&written.address.at, "address", "give each member a host of its own")
        } else if route(member) == route(earlier) {
            let at = written.ssh.host.0.as_ref().map_or(&written.name.at, |host| &host.at);
            (at, "SSH host and port", "set `ssh.host` or `ssh.port` on each member")
        } else {
            return Ok(());
        };
        let line = self.document.line_of(&earlier_written.name.at);
        let cause =
            format!("`{}` has the same {what} as `{}` on line {line}", member.name, earlier.name);
        Err(self.document.error(at, cause, hint))
    }

    fn folders(
        &self,
        written: &syntax::Member,
        shared: &syntax::Etcd,
        etcd: &Etcd,
    ) -> Result<(HostPath, Option<HostPath>), Error> {
        let document = self.document;
        let shared_data = document.optional(&shared.data_dir)?;
        let DataDir(data) = match document.optional(&written.data_dir)?.or(shared_data) {
            Some(folder) => folder,
            None => {
                let at = shared.service.0.as_ref().map_or(&written.name.at, |field| &field.at);
                document.convert(&format!("/var/lib/{}", etcd.service), at)?
            }
        };
        let Some(field) = written.wal_dir.0.as_ref().or(shared.wal_dir.0.as_ref()) else {
            return Ok((data, None));
        };
        let DataDir(wal) = document.get(field)?;
        if data.starts_with(&wal) || wal.starts_with(&data.join("member")) {
            let cause = format!("`wal_dir` overlaps with the data in {data}");
            let hint = "name a separate folder, or remove `wal_dir` to keep the log with the data";
            return Err(document.error(&field.at, cause, hint));
        }
        Ok((data, Some(wal)))
    }

    fn settings(
        &self,
        shared: &Settings,
        own: &Settings,
        version: Version,
    ) -> Result<BTreeMap<String, String>, Error> {
        let read = |settings: &Settings| {
            let pairs = settings.0.iter();
            pairs
                .map(|(key, value)| Ok((self.document.get(key)?, self.document.get(value)?.0)))
                .collect::<Result<BTreeMap<_, _>, Error>>()
        };
        let merged = overlay_settings(&read(shared)?, &read(own)?);
        effective_settings(DEFAULTS_EDITION, &merged, version).map_err(|error| {
            let mut keys = own.0.iter().chain(&shared.0).map(|(key, _)| key);
            let at = keys.find(|key| key.text == error.key).map_or(0..0, |key| key.at.clone());
            self.document.error(&at, error.message, error.hint)
        })?;
        Ok(merged)
    }
}
