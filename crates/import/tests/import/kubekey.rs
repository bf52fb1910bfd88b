//! Which Config goes with a KubeKey Inventory.

use super::*;

const INVENTORY: &str = "apiVersion: kubekey.kubesphere.io/v1\nkind: Inventory
spec: {hosts: {a: {internal_ipv4: 192.0.2.1}}, groups: {etcd: {hosts: [a]}}}\n";

fn config(spec: &str) -> String {
    format!("apiVersion: kubekey.kubesphere.io/v1\nkind: Config\nspec: {spec}\n")
}

#[test]
fn a_config_in_the_same_file_beats_one_beside_it() {
    let both = format!("{INVENTORY}---\n{}", config("{etcd: {port: 1001}}"));
    let cluster = cluster(&[("all.yaml", &both), ("c.yaml", &config("{etcd: {port: 1002}}"))]);
    assert_eq!(cluster.etcd.client_port, 1001);
}

#[test]
fn one_of_two_configs_must_be_named() {
    let (one, two) = (config("{etcd: {port: 1001}}"), config("{etcd: {port: 1002}}"));
    let files = [("i.yaml", INVENTORY), ("one.yaml", &one), ("two.yaml", &two), ("x.yaml", "{")];
    let error = import(&files).unwrap_err();
    assert_eq!(error.message(), "two.yaml:1: this is a second Config, after the one at one.yaml:1");

    let folder = folder(&files);
    let written = import_path(&folder.path().join("i.yaml"), Some(&folder.path().join("two.yaml")));
    assert!(written.unwrap().text.contains("client_port: 1002"));
}

#[test]
fn a_hostname_that_kubekey_did_not_set_is_unknown() {
    let config = config("{native: {set_hostname: false}}");
    let written = import(&[("i.yaml", INVENTORY), ("c.yaml", &config)]).unwrap();
    assert_eq!(faulty_lines(&written), ["- name:  # fill in"]);
}

#[test]
fn a_config_with_a_mistyped_kind_is_not_passed_over() {
    let config = config("{}").replace("Config", "config");
    assert_eq!(import(&[("i.yaml", INVENTORY), ("c.yaml", &config)]).unwrap_err().file, "c.yaml:2");
}

#[test]
fn a_key_without_its_space_is_reported_without_its_value() {
    let inventory = INVENTORY.replace("{internal", "{connector: {password:hush}, internal");
    let written = import(&[("i.yaml", &inventory)]).unwrap();
    assert!(remarks(&written).contains("i.yaml:3: a key here is not followed by a colon"));
}
