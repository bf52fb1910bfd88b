# Each version has a folder of its own, so a new one is installed beside the one that runs.
tasks:
  - id: etcd
    binary: {path: "{{ cluster.install_dir }}/{{ cluster.version }}/etcd", release: etcd}

  - id: etcdctl
    binary: {path: "{{ cluster.install_dir }}/{{ cluster.version }}/etcdctl", release: etcdctl}

  - id: etcdutl
    when: "'etcdutl' in cluster.tools"
    binary: {path: "{{ cluster.install_dir }}/{{ cluster.version }}/etcdutl", release: etcdutl}

  # The links go through `current`, so they follow the version that the member runs.
  - id: etcd-link
    when: cluster.service == "etcd"
    link: {path: /usr/local/bin/etcd, target: "{{ cluster.config_dir }}/current/bin/etcd"}

  - id: etcdctl-link
    when: cluster.service == "etcd"
    link: {path: /usr/local/bin/etcdctl, target: "{{ cluster.config_dir }}/current/bin/etcdctl"}

  - id: etcdutl-link
    when: cluster.service == "etcd" and "etcdutl" in cluster.tools
    link: {path: /usr/local/bin/etcdutl, target: "{{ cluster.config_dir }}/current/bin/etcdutl"}
