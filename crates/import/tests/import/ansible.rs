//! Ansible's rules for order, precedence and quoting.

use super::*;

/// The SSH hosts of the group `etcd`, in its order.
fn order(text: &str) -> Vec<String> {
    let folder = folder(&[("hosts", text)]);
    let draft = provision_import::read(&folder.path().join("hosts"), None).unwrap();
    let place = |member: &provision_import::Member| match member.ssh.port.known() {
        Some(port) => format!("{} {port}", member.ssh.host.known().unwrap()),
        None => member.ssh.host.known().unwrap().clone(),
    };
    draft.members.iter().map(place).collect()
}

#[test]
fn ranges_keep_their_padding_and_suffix() {
    let text =
        "[etcd]\nn[08:12:2].x\nl[a:b]\n192.0.2.[1:2]:2200\n[1:2]x\n[2001:db8::1]:23\n2001:db8::2";
    let expected =
        "n08.x,n10.x,n12.x,la,lb,192.0.2.1 2200,192.0.2.2 2200,1x,2x,2001:db8::1 23,2001:db8::2";
    assert_eq!(order(text).join(","), expected);
}

#[test]
fn children_come_level_by_level_and_join_when_they_are_declared() {
    let text = "[etcd:children]\nlate\nearly\n[deep]\nd\n[early]\ne\nown\n[early:children]\ndeep\n\
                [late]\nl\n[etcd]\nown\n";
    assert_eq!(order(text), ["own", "e", "l", "d"]);
}

#[test]
fn each_source_of_variables_beats_those_before_it() {
    let lines = [
        "[all:vars]\nansible_user=",
        "[zone:vars]\nansible_user=",
        "[etcd:vars]\nansible_user=",
        "[rack:vars]\nansible_user=",
        "[early:vars]\nansible_group_priority=2\nansible_user=",
        "group_vars/all",
        "group_vars/etcd/10.yml",
        "group_vars/etcd/20.yml",
        "[all]\na ansible_user=",
        "host_vars/a.yaml",
    ];
    let mut hosts =
        "[etcd]\na ip=192.0.2.1\n[calico_rr]\n[rack]\na\n[early]\na\n[zone:children]\netcd\nrack\nearly\n"
            .to_owned();
    let mut files = Vec::new();
    for (rank, line) in lines.into_iter().enumerate() {
        if line.starts_with('[') {
            hosts += &format!("{line}u{rank}\n");
        } else {
            files.push((line, format!("ansible_user: u{rank}")));
        }
        let beside = files.iter().map(|(name, text)| (*name, text.as_str()));
        let all = Vec::from_iter([("hosts", hosts.as_str())].into_iter().chain(beside));
        assert_eq!(cluster(&all).members[0].ssh.user, Some(format!("u{rank}")), "{line}");
    }
}

#[test]
fn a_comment_may_follow_a_number_or_a_quoted_value_but_not_a_word() {
    let hosts = "[calico_rr]\n[etcd]\na ip=192.0.2.1#x ansible_port=1\n[etcd:vars]\netcd_max_wals=9 # few\n\
                 ansible_user='ops' # us\netcd_data_dir=/data # big\n";
    let written = import(&[("hosts", hosts)]).unwrap();
    assert!(
        written.text.contains("max-wals: 9\n")
            && written.text.contains("ssh:\n  user: ops\nmembers")
    );
    assert_eq!(faulty_lines(&written), ["data_dir:  # fill in"]);
}

#[test]
fn a_password_in_the_wrong_place_is_not_repeated() {
    for key in [
        "ansible_user",
        "ansible_host",
        "ansible_private_key_file",
        "etcd_data_dir",
        "etcd_metrics",
    ] {
        let hosts = format!(
            "[calico_rr]\n[etcd]\na ip=192.0.2.1\n[etcd:vars]\n{key}=/x ansible_password=hush\n"
        );
        assert!(
            remarks(&import(&[("hosts", &hosts)]).unwrap()).contains(&key.replace("etcd_m", "m"))
        );
    }
}

#[test]
fn an_encrypted_file_is_named() {
    let vault = ("group_vars/all/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n3031\n");
    let written = import(&[("hosts", "[etcd]\na ip=192.0.2.1"), vault]).unwrap();
    assert!(remarks(&written).contains("vault.yml, which is encrypted"));
}

#[test]
fn kubeasz_keeps_old_names_and_finds_its_ca() {
    let hosts = ("hosts", "[etcd]\n192.0.2.1 NODE_NAME=etcd7\n[ex-lb]\n");
    let cluster = cluster(&[hosts, ("ssl/ca.pem", ""), ("ssl/ca-key.pem", "")]);
    assert_eq!(cluster.members[0].name.as_str(), "etcd7");
    assert!(cluster.tls.ca.is_some_and(|ca| ca.cert.ends_with("ssl/ca.pem")
        && matches!(ca.signing, provision_inventory::Signing::Key(_))));
}

#[test]
fn anchors_and_merges_work() {
    let hosts = "calico_rr:\netcd:\n  hosts:\n    a: &a {ip: 192.0.2.1, ansible_user: ops}\n    b: {ip: 192.0.2.2, <<: *a}";
    let cluster = cluster(&[("hosts.yml", hosts)]);
    assert_eq!(cluster.members[1].address.to_string(), "192.0.2.2");
    assert_eq!(cluster.members[1].ssh.user.as_deref(), Some("ops"));
}
