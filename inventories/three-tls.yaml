# yaml-language-server: $schema=cluster.schema.json
# Three members with mutual TLS. The first apply makes a CA in pki/prod.
name: prod
protect: false # Set this to true after the first apply.
etcd:
  version: 3.6.14
  metrics_port: 2381
  settings:
    quota-backend-bytes: 8589934592
ssh:
  user: ops
  key: ~/.ssh/id_ed25519
  sudo_password: {env: SUDO_PASSWORD}
tls:
  sans: [etcd.example.com] # The load balancer that clients dial.
members:
  - {name: etcd1, address: 192.0.2.11}
  - {name: etcd2, address: 192.0.2.12}
  - {name: etcd3, address: 192.0.2.13}
