# etcd reads these at every handshake, so replacing them needs no restart.
tasks:
  - id: certificates
    when: cluster.tls
    needs: [user]
    certificates: {path: "{{ cluster.config_dir }}/tls", group: etcd}
