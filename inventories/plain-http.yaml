# yaml-language-server: $schema=cluster.schema.json
# No certificates: anyone who can reach port 2379 can read and change everything.
name: sandbox
etcd:
  version: 3.5.33
tls:
  enabled: false
members:
  - {name: etcd1, address: 192.0.2.11}
  - {name: etcd2, address: 192.0.2.12}
  - {name: etcd3, address: 192.0.2.13}
