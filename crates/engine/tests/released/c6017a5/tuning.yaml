tasks:
  - id: reports
    directory: {path: /srv/reports}
  - id: dropin
    restarts: true
    file: {path: /etc/systemd/system/etcd.service.d/files.conf, content: "[Service]\nLimitNOFILE=4096\n"}
