# yaml-language-server: $schema=cluster.schema.json
# The hosts are reached through a bastion, on a management network. etcd uses another network,
# to which this machine needs no route.
name: private
etcd:
  version: 3.6.14
ssh:
  user: ops
  jump: ops@bastion.example.com
members:
  - name: etcd1
    address: 192.0.2.11
    ssh: {host: 198.51.100.11}
  - name: etcd2
    address: 192.0.2.12
    ssh: {host: 198.51.100.12}
  - name: etcd3
    address: 192.0.2.13
    ssh: {host: 198.51.100.13, port: 2222}
