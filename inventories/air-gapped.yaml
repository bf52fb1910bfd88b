# yaml-language-server: $schema=cluster.schema.json
# A site with no internet access. Release tarballs are carried in, and the site's CA signs.
name: plant
etcd:
  version: 3.6.14
  source: vendor/etcd-v{version}-linux-{arch}.tar.gz
  # To pin a tarball, copy its line from the release's SHA256SUMS:
  # sha256: {amd64: "…"}
  data_dir: /srv/etcd
ssh:
  user: ops
  known_hosts: known_hosts
tls:
  ca: {cert: site-ca.pem, key: site-ca-key.pem}
  valid_for: 365d
members:
  - {name: etcd1, address: etcd1.plant.example}
  - {name: etcd2, address: etcd2.plant.example}
  - {name: etcd3, address: etcd3.plant.example}
