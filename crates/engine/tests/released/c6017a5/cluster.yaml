name: lab
etcd:
  version: 3.5.30
  source: release
  wal_dir: /srv/wal
  metrics_port: 2381
  settings: {snapshot-count: 5000}
tls: {sans: [etcd.example.com]}
auth:
  roles:
    app: [{prefix: /app/, access: readwrite}]
  users:
    app: {roles: [app], password: {file: secrets/app}}
backup: {schedule: daily}
playbooks: [tuning.yaml]
members:
  - {name: etcd1, address: 198.18.0.11}
  - {name: etcd2, address: 198.18.0.12}
  - {name: etcd3, address: 198.18.0.13}
