//! Playbooks, built in and the user's.

use provision_inventory::{Attrs, BinarySource, Resource, SecretRef};

use super::*;

fn own_tasks(folder: &Folder, member: &str) -> Vec<Task> {
    let cluster = folder.load(Access::InventoryFolder).unwrap();
    tasks(&cluster, member).into_iter().filter(|task| !task.builtin).collect()
}

fn content<'a>(tasks: &'a [Task], id: &str) -> &'a str {
    match &tasks.iter().find(|task| task.id == id).unwrap().resource {
        Resource::File { content, .. } | Resource::Unit { content, .. } => content,
        other => panic!("{other:?}"),
    }
}

#[test]
fn builtin_tasks_follow_the_cluster() {
    let has = |tasks: &[Task], id: &str| tasks.iter().any(|task| task.id == id);
    let mut cluster = read(format!("{HEAD}{MEMBERS}")).unwrap();
    let usual = tasks(&cluster, "a");
    assert!(has(&usual, "certificates") && has(&usual, "etcdutl") && !has(&usual, "wal-dir"));
    assert!(!content(&usual, "unit").contains("ETCD_UNSUPPORTED_ARCH"));
    assert_eq!(content(&usual, "flags"), "{{ flags }}", "a value is not rendered a second time");

    cluster.etcd.version = "3.4.45".parse().unwrap();
    cluster.tls.enabled = false;
    cluster.members[0].wal_dir = Some("/wal".parse().unwrap());
    let other = tasks(&cluster, "a");
    assert!(!has(&other, "certificates") && !has(&other, "etcdutl") && has(&other, "wal-dir"));
    assert!(content(&other, "unit").contains("\nEnvironment=ETCD_UNSUPPORTED_ARCH=arm64\n"));
}

#[test]
fn every_kind_of_resource_is_rendered() {
    let folder = Folder::new("");
    folder.write("cluster.yaml", format!("{HEAD}{MEMBERS}playbooks: [more/site.yaml]"));
    folder.write("more/motd.html", "\u{feff}<{{ member.client_url }}>\r\n{{ cluster.tls }}\r\n");
    folder.write("more/tool", "abc");
    folder.write(
        "more/site.yaml",
        r#"tasks:
  - {id: u, user: {name: app, home: /srv/app/}}
  - {id: d, directory: {path: /srv/app, owner: app}}
  - {id: f, file: {path: /etc/motd, template: motd.html, group: app, mode: 0640}}
  - {id: b, binary: {path: /usr/local/bin/tool, source: tool}}
  - {id: l, link: {path: /srv/data, target: "{{ member.data_dir }}"}}
  - {id: t, unit: {name: "{{ cluster.name }}.timer", content: "[Timer]\n", started: false}}
  - {id: s, sysctl: {key: vm.swappiness, value: 1}}
  - {id: c, command: {run: "echo {{ member.name | quote }} {{ \"it's $x\" | quote }} {{ '' | quote }}"}}
"#,
    );
    let path = |text: &str| text.parse().unwrap();
    let attrs =
        |owner: &str, group: &str, mode| Attrs { owner: owner.into(), group: group.into(), mode };
    let tool = BinarySource::Local {
        file: folder.path("more/tool"),
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad".into(),
        size: 3,
    };
    let wanted = [
        Resource::User { name: "app".into(), home: Some(path("/srv/app")) },
        Resource::Directory { path: path("/srv/app"), attrs: attrs("app", "app", 0o755) },
        Resource::File {
            path: path("/etc/motd"),
            attrs: attrs("root", "app", 0o640),
            content: "<https://[2001:db8::3]:2379>\ntrue\n".into(),
        },
        Resource::Binary {
            path: path("/usr/local/bin/tool"),
            attrs: attrs("root", "root", 0o755),
            source: tool,
        },
        Resource::Link { path: path("/srv/data"), target: "/var/lib/etcd".into() },
        Resource::Unit {
            name: "prod.timer".into(),
            content: "[Timer]\n".into(),
            enabled: true,
            started: false,
        },
        Resource::Sysctl { key: "vm.swappiness".into(), value: "1".into() },
        Resource::Command {
            run: r"echo c 'it'\''s $x' ''".into(),
            undo: None,
            env: Default::default(),
        },
    ];
    let rendered = own_tasks(&folder, "c");
    assert_eq!(rendered[0].playbook, "site.yaml");
    assert_eq!(Vec::from_iter(rendered.into_iter().map(|task| task.resource)), wanted);

    for changed in ["more/motd.html", "more/tool"] {
        let before = folder.load(Access::Anywhere).unwrap();
        folder.write(changed, "changed");
        assert_ne!(folder.load(Access::Anywhere).unwrap(), before, "{changed}");
    }
}

#[test]
fn tasks_are_filtered_and_ordered() {
    let folder = Folder::new(
        "tasks:
  - {id: last, needs: [only-a, not-a, unit, unit], command: {run: x}}
  - {id: free, command: {run: x}}
  - {id: not-a, when: member.name != 'a', command: {run: x}}
  - {id: only-a, members: [a], needs: [wal-dir], command: {run: x}}
  - {id: never, when: false, command: {run: '{{ member.wal_dir }}'}}
",
    );
    let outline = |member| -> Vec<String> {
        let tasks = own_tasks(&folder, member).into_iter();
        tasks.map(|task| format!("{}({})", task.id, task.needs.join(" "))).collect()
    };
    assert_eq!(outline("a"), ["only-a()", "last(unit only-a)", "free()"]);
    assert_eq!(outline("b"), ["not-a()", "last(unit not-a)", "free()"]);
}

#[test]
fn faults() {
    let playbooks = [
        "- {id: x}",
        "- {id: x, command: {run: a}, user: {name: a}}",
        "- {id: x, comand: {run: a}}",
        "- {id: x, command: {run: a}, mode: '0644'}",
        "- {id: x, file: {path: /x}}",
        "- id: x\n  file:\n    path: {{ member.name }}",
        "- {id: x, file: {path: x, content: a}}",
        "- {id: x, file: {path: /x, content: a, mode: 0999}}",
        "- {id: x, unit: {name: backup, content: a}}",
        "- {id: x, sysctl: {key: ../x, value: 1}}",
        "- {id: x, command: {run: ''}}",
        "- {id: x, binary: {path: /x, release: etcd}}",
        "- {id: x, certificates: {path: /x, group: a}}",
        "- {id: x, command: {run: a}}\n- {id: x, command: {run: b}}",
        "- {id: unit, command: {run: a}}",
        "- {id: x, needs: [data_dir], command: {run: a}}",
        "- {id: x, needs: [y], command: {run: a}}\n- {id: y, needs: [x], command: {run: a}}",
        "- {id: x, members: [a, zed], command: {run: a}}",
        "- id: x\n  members:\n  command: {run: a}",
        "- {id: x, file: {path: /x, content: a}}\n- {id: y, link: {path: /x/, target: a}}",
        "- {id: x, directory: {path: /x/y}}\n- {id: y, file: {path: /x, content: a}}",
        "- {id: x, file: {path: /etc/systemd/system/etcd.service, content: a}}",
        "- {id: x, user: {name: etcd}}",
        "- {id: x, file: {path: '{{ cluster.config_dir }}/x', content: a}}",
        "- {id: x, directory: {path: '{{ member.data_dir }}/member'}}",
        "- {id: x, link: {path: /opt, target: /srv}}",
        "- id: x\n  command:\n    run: |\n      a\n      {{ name }}\n      b",
        "- {id: x, when: false, command: {run: '{{ member.nmae }}'}}",
        "- {id: x, command: {run: '{{ rendered.flags }}'}}",
        "- {id: x, command: {run: '{{ nothing | quote }}'}}",
        "- {id: x, command: {run: '{{ nothing | upper }}'}}",
        "- {id: x, command: {run: 'rm -r {{ member.wal_dir }}/x'}}",
        "- {id: x, when: cluster.tsl, command: {run: a}}",
        "- {id: x, when: production, command: {run: a}}",
        "- {id: x, when: '{{ cluster.tls }}', command: {run: a}}",
        "- {id: x, command: {run: 'echo ${#PATH}'}}",
        "- {id: x, command: {run: '{% include \"site.yaml\" %}'}}",
        "- {id: x, command: {run: '{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}'}}",
        "- {id: x, command: {run: '{% for a in range(2000) %}{{ \"x\" * 1000 }}{% endfor %}'}}",
        "- {id: x, file: {path: /x, template: motd}}",
    ];
    let fault = |tasks| {
        let folder = Folder::new(&format!("tasks:\n{tasks}\n"));
        folder.write(
            "motd",
            "Hello\n{% for m in cluster.members %}\n  {{ m.data_dir }}\n{% endfor %}",
        );
        folder.fault(Access::Anywhere)
    };
    insta::assert_snapshot!(playbooks.map(fault).join("\n"));
}

#[test]
fn content_that_looks_like_another_type_stays_as_typed() {
    for typed in ["1.10", "0644", "yes", "True", "1e3", "0x1F", ".inf", "99999999999999999999999"] {
        let folder = Folder::new(&format!(
            "# Zoë\r\ntasks:
  - {{id: a, file: {{path: /a, content: &same {typed} }}}}
  - {{id: b, file: {{path: /b, content: *same}}}}
  - id: c
    file:
      path: /c
      content: {typed} # A comment.
"
        ));
        let tasks = own_tasks(&folder, "a");
        assert_eq!(["a", "b", "c"].map(|id| content(&tasks, id)), [typed; 3]);
    }
}

#[test]
fn secrets_stay_references() {
    let folder = Folder::new(
        "tasks:
  - {id: f, file: {path: /etc/token, content: {file: absent/token}}}
  - {id: c, command: {run: x, env: {TOKEN: {env: UNSET}}}}
",
    );
    let wanted = [
        Resource::Secret {
            path: "/etc/token".parse().unwrap(),
            attrs: Attrs { owner: "root".into(), group: "root".into(), mode: 0o600 },
            source: SecretRef::File(folder.path("absent/token")),
        },
        Resource::Command {
            run: "x".into(),
            undo: None,
            env: [("TOKEN".into(), SecretRef::Env("UNSET".into()))].into(),
        },
    ];
    assert_eq!(Vec::from_iter(own_tasks(&folder, "a").into_iter().map(|t| t.resource)), wanted);
}

#[test]
fn faults_of_secrets() {
    let faults = [
        "{id: a, file: {path: /a, content: }}",
        "id: a\n    file:\n      path: /a\n      content: {{ member.name }}",
        "{id: a, file: {path: /a, content: {value: hunter2}}}",
        "{id: a, file: {path: /a, content: {env: A}, mode: 0644}}",
        "{id: a, file: {path: /a, content: {env: A}, template: token}}",
        "{id: a, file: {path: /a, template: token}}\n  - {id: b, file: {path: /b, content: {file: token}}}",
        "{id: a, command: {run: x, env: {TOKEN: hunter2}}}",
        "{id: a, command: {run: x, env: {'A=B': {env: A}}}}",
    ]
    .map(|task| {
        let folder = Folder::new(&format!("tasks:\n  - {task}\n"));
        folder.write("token", "hunter2");
        folder.fault(Access::Anywhere)
    })
    .join("\n");
    assert!(!faults.contains("hunter2"), "{faults}");
    insta::assert_snapshot!(faults);
}
