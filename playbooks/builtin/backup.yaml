# Snapshots on a timer, which need no controller.
tasks:
  - id: backup-dir
    when: backup
    directory: {path: "{{ backup.dir }}", mode: "0700"}

  - id: backup-settings
    when: backup
    file:
      path: "{{ cluster.config_dir }}/backup.env"
      mode: "0600"
      content: |
        dir={{ backup.dir | quote }}
        prefix={{ (cluster.name ~ "-" ~ member.name) | quote }}
        keep={{ backup.keep }}
        after={{ (backup.after or "") | quote }}

  - id: backup-script
    when: backup
    file: {path: "{{ cluster.config_dir }}/backup.sh", template: backup.sh}

  - id: backup-service
    when: backup
    needs: [backup-dir, backup-settings, backup-script]
    unit:
      name: "{{ cluster.service }}-backup.service"
      started: false
      content: |
        # Written by etcdctl-provision. Change the inventory; edits here are undone.
        [Unit]
        Description=Snapshot of the etcd cluster {{ cluster.name }}
        After={{ cluster.service }}.service
        RequiresMountsFor={{ backup.dir }}

        [Service]
        Type=oneshot
        ExecStart=/bin/sh {{ cluster.config_dir }}/backup.sh
        TimeoutStartSec=6h
        Nice=10

  - id: backup-timer
    when: backup
    needs: [backup-service]
    unit:
      name: "{{ cluster.service }}-backup.timer"
      content: |
        # Written by etcdctl-provision. Change the inventory; edits here are undone.
        [Unit]
        Description=Snapshots of the etcd cluster {{ cluster.name }}

        [Timer]
        OnCalendar={{ backup.schedule }}
        AccuracySec=1s

        [Install]
        WantedBy=timers.target
