# yaml-language-server: $schema=cluster.schema.json
# The least that an inventory can say. One member has no redundancy, so this suits development.
name: dev
etcd:
  version: 3.6.14
members:
  - {name: etcd1, address: 192.0.2.11}
