# The account that etcd runs as, and the folders it uses.
tasks:
  - id: user
    user: {name: etcd}

  - id: data-dir
    needs: [user]
    directory: {path: "{{ member.data_dir }}", owner: etcd, mode: "0700"}

  - id: wal-dir
    when: member.wal_dir
    needs: [user]
    directory: {path: "{{ member.wal_dir }}", owner: etcd, mode: "0700"}
