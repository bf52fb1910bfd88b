//! Files that yield no inventory.

use super::*;

#[test]
fn each_refusal_names_its_place_and_no_secret() {
    let cluster = |spec: &str| {
        format!("apiVersion: kubekey.kubesphere.io/v1alpha2\nkind: Cluster\nspec:\n  {spec}\n")
    };
    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let cases = [
        String::new(),
        "just words".into(),
        "name: prod\nmembers: [{name: a}]".into(),
        "plugin: aws_ec2".into(),
        "[web]\na".into(),
        "[etcd_a]\na\n[etcd_b]\nb".into(),
        "[etcd]\na ansible_user=ops etcd_deployment_type=kubeadm".into(),
        "[etcd]\na ansible_password='hush".into(),
        "[etcd]\na ansible_password=one hush".into(),
        "[etcd]\nansible_password=hush".into(),
        "[etcd]\na\u{a0}ip=192.0.2.1".into(),
        "[ etcd ]\na".into(),
        "[etcd]\na[3:1]".into(),
        "[etcd]\na[0:99999999999][0:9]".into(),
        "[etcd]\na[1:500]".into(),
        "[etcd:children]\nnone".into(),
        "[etcd]\na\n[ectd:vars]\nx=1".into(),
        "[etcd:children]\nb\n[b:children]\netcd".into(),
        "etcd:\n  hosts:\n    - a".into(),
        "etcd:\n  vars:\n    key: |\n      a\n   hush: b: c".into(),
        "etcd:\n  vars:\n    ansible_password: *hush".into(),
        "etcd: {hosts: a}\n---\nb: {}".into(),
        format!("a0: &a0 x\n{bomb}"),
        "[".repeat(200),
        "apiVersion: kubekey.kubesphere.io/v1\nkind: Config".into(),
        cluster("hosts: []").replace("v1alpha2", "v9"),
        cluster("hosts: []").replace("Cluster", "CLUSTER"),
        cluster("hosts: []").replace("apiVersion: ", "apiVersion:\u{a0}"),
        cluster("etcd: {type: external}"),
        cluster(
            "hosts: [{name: a, address: 192.0.2.1, user: ops}]\n  roleGroups: {etcd: [a]}\n  \
                 etcd: {type: external, external: {endpoints: ['https://192.0.2.9:2379']}}",
        ),
        cluster("etcd: {type: kubeadm}"),
        cluster("hosts: [{password: hush}]"),
        cluster("hosts: [{name: a1}]\n  roleGroups: {etcd: ['a[1:4000000000]']}"),
    ];
    let mut report = String::new();
    for text in cases {
        let error = import(&[("file", &text)]).unwrap_err();
        assert!(error.hint().contains("`import --host "), "{error:?}");
        let start: String = text.lines().last().unwrap_or_default().chars().take(40).collect();
        report += &format!("> {start}\n{}\n  hint: {}\n\n", error.message(), error.hint());
    }
    insta::assert_snapshot!(report);
}

#[test]
fn variables_that_cannot_be_read_are_not_taken_for_absent() {
    let folder =
        folder(&[("hosts", "[etcd]\na ip=192.0.2.1\n[calico_rr]"), ("host_vars", "no folder")]);
    let hosts = folder.path().join("hosts");
    assert_eq!(import_path(&hosts, None).unwrap().faults, []);

    // Permissions would not stop root, who runs the tests.
    std::os::unix::fs::symlink("group_vars", folder.path().join("group_vars")).unwrap();
    let message = import_path(&hosts, None).unwrap_err().message();
    assert!(message.contains("group_vars/all: cannot read it"), "{message}");
}
