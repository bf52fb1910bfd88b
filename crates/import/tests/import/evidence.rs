//! A tool's defaults are applied only where the file shows the tool, and its release.

use provision_import::Draft;

use super::*;

fn draft(text: &str) -> Draft {
    provision_import::read(&folder(&[("hosts", text)]).path().join("hosts"), None).unwrap()
}

fn setting(draft: &Draft, flag: &str) -> Option<String> {
    draft.members[0].settings.get(flag)?.known().cloned()
}

#[test]
fn of_another_playbooks_inventory_only_the_logins_are_taken() {
    for text in [
        "[etcd]\n192.0.2.1 ip=192.0.2.1\n",
        "[pg_etcd]\n192.0.2.1 hostname=db1\n[etcd_all:children]\npg_etcd\n[replica]\n192.0.2.7\n",
        "[etcd]\n192.0.2.1\n[kube_master]\n192.0.2.1\n[kube_node]\n",
        "[etcd]\n192.0.2.1 kube_version=1.30.1\n[kube-master]\n192.0.2.1\n[kube-worker]\n",
        "[etcd]\n192.0.2.1 ca_dir=/pki etcd_data_dir=/data\n",
        "[etcd]\n192.0.2.1 etcd_seq=1 etcd_cluster=pg\n",
    ] {
        let text = format!("{text}[all:vars]\nansible_user=ops\nansible_ssh_port=2222\n");
        let written = import(&[("hosts", &text)]).unwrap();
        let body = written.text.split_once("\n\n").unwrap().1;
        let expected = "name: prod\nprotect: true\netcd:\n  version: 3.5.30\n  data_dir:  # fill in\n\
                        ssh:\n  user: ops\n  port: 2222\ntls:\n  enabled:  # fill in\nmembers:\n  \
                        - name:  # fill in\n    address:  # fill in\n    ssh:\n      host: 192.0.2.1\n";
        assert_eq!(body, expected, "{text}");
        assert!(remarks(&written).contains("`import --host ops@192.0.2.1:2222`"), "{text}");
    }
}

#[test]
fn kubesprays_snapshot_count_follows_its_release() {
    for (rest, count) in [
        ("kube_version=v1.31.4", Some("10000")),
        ("kube_version=1.31.4", Some("100000")),
        ("kube_version=1.31.4 etcd_snapshot_count=7", Some("7")),
        ("\n[kube-master]\n[k8s-cluster]", Some("10000")),
        ("\n[kube_control_plane]", None),
    ] {
        let draft = draft(&format!("[etcd]\na ip=192.0.2.1 {rest}\n"));
        assert_eq!(setting(&draft, "snapshot-count").as_deref(), count, "{rest}");
        assert_eq!(setting(&draft, "election-timeout").unwrap(), "5000");
    }
}

#[test]
fn an_old_kubeasz_or_kubekey_gets_nothing_of_a_later_one() {
    let kubeasz = draft("[etcd]\n192.0.2.1 NODE_NAME=etcd1\n[kube-master]\n");
    assert!(kubeasz.lacks_settings && kubeasz.members[0].settings.is_empty());

    let kubekey = draft(
        "apiVersion: kubekey.kubesphere.io/v1alpha1\nkind: Cluster\nspec:\n  hosts: [{name: a}]\n  \
         roleGroups: {etcd: [a]}\n  kubernetes: {version: v1.20.6}\n",
    );
    assert_eq!((&kubekey.members[0].name, setting(&kubekey, "enable-v2")), (&Value::Unknown, None));
}

#[test]
fn only_a_member_beside_kubeadm_gets_another_data_dir() {
    let draft =
        draft("[etcd]\na\nb\nc etcd_data_dir=/data\n[kube_control_plane]\na\nc\n[kube_node]\n");
    let dirs = draft.members.iter().map(|member| member.data_dir.known().map(|dir| dir.as_str()));
    assert_eq!(Vec::from_iter(dirs), [Some("/var/lib/etcd-data"), None, Some("/data")]);
}

#[test]
fn kubekey_v4_knows_localhost_and_turns_the_v2_api_on() {
    let draft = draft(
        "apiVersion: kubekey.kubesphere.io/v1\nkind: Inventory\nspec: {groups: {etcd: {hosts: [localhost]}}}\n",
    );
    assert_eq!(setting(&draft, "enable-v2").unwrap(), "true");
    assert_eq!(faulty_lines(&draft.write())[2..], ["- name:  # fill in", "address:  # fill in"]);
}
