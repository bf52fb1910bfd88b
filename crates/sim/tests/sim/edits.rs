//! Edits to a simulation's inventory.

use provision_inventory::{Address, Member, OwnCa, SecretRef, Signing};

use crate::simulation::Simulation;

impl Simulation {
    pub fn add(&mut self, name: &str, address: &str) {
        let (name, address) = (name.parse().unwrap(), address.parse().unwrap());
        let ssh = self.cluster.ssh.clone();
        self.cluster.members.push(Member { name, address, ssh, ..self.cluster.members[0].clone() });
        self.members_changed();
    }

    pub fn remove(&mut self, name: &str) {
        self.cluster.members.retain(|member| member.name.as_str() != name);
    }

    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Member)) {
        edit(self.cluster.members.iter_mut().find(|member| member.name.as_str() == name).unwrap());
        self.members_changed();
    }

    /// Gives the member's host another address, beside the old one or in its place.
    pub fn move_to(&mut self, name: &str, address: &str, keeps_the_old: bool) {
        let address: Address = address.parse().unwrap();
        self.on(name, |machine| {
            machine.addresses.retain(|_| keeps_the_old);
            machine.addresses.insert(address.clone());
        });
        self.edit(name, |member| member.address = address);
    }

    pub fn set(&mut self, setting: &str, value: &str) {
        for member in &mut self.cluster.members {
            member.settings.insert(setting.to_owned(), value.to_owned());
        }
    }

    pub fn version(&mut self, version: &str) {
        self.cluster.etcd.version = version.parse().unwrap();
    }

    /// Points `tls.ca` at a new CA of the operator's.
    pub fn own_ca(&mut self, trusts_the_old: bool) {
        let ca = self.authority();
        self.cluster.tls.ca = Some(OwnCa {
            cert: "ca.pem".into(),
            signing: Signing::Key(SecretRef::Env("KEY".into())),
        });
        let keys = &mut self.world.keys;
        let old = keys.own.replace(ca).or(keys.held.clone());
        keys.also_trusted = old.filter(|_| trusts_the_old).into_iter().collect();
    }

    fn members_changed(&mut self) {
        self.cluster.members.sort_by(|one, other| one.name.cmp(&other.name));
        self.world.provide_hosts(&self.cluster);
    }
}
