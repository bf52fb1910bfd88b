# What etcd reads only when it starts. Paths under `current` form a generation: they are staged
# in a folder beside the live one and take effect together, by one rename, when the member starts.
tasks:
  - id: flags
    restarts: true
    file: {path: "{{ cluster.config_dir }}/current/flags", content: "{{ rendered.flags }}"}

  - id: trust
    when: cluster.tls
    restarts: true
    file: {path: "{{ cluster.config_dir }}/current/ca.pem", content: "{{ rendered.trust }}"}

  - id: launcher
    restarts: true
    file: {path: "{{ cluster.config_dir }}/current/start.sh", template: start.sh}

  - id: version
    restarts: true
    needs: [etcd]
    link: {path: "{{ cluster.config_dir }}/current/bin", target: "{{ cluster.install_dir }}/{{ cluster.version }}"}

  - id: unit
    restarts: true
    needs: [user, data-dir, wal-dir, certificates, flags, trust, launcher, version]
    # Rust starts the member, at the moment when that is safe.
    unit: {name: "{{ cluster.service }}.service", template: etcd.service, started: false}
