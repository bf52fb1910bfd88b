# Puts etcd first in line for the disk, and keeps its memory from being swapped out.
tasks:
  # Both settings need a disk scheduler that honours them, such as BFQ.
  - id: disk-priority
    restarts: true
    needs: [drop-ins]
    file:
      path: /etc/systemd/system/{{ cluster.service }}.service.d/disk-priority.conf
      content: |
        [Service]
        IOSchedulingClass=best-effort
        IOSchedulingPriority=0
        IOWeight=1000

  - id: drop-ins
    directory:
      path: /etc/systemd/system/{{ cluster.service }}.service.d

  - id: swappiness
    sysctl: {key: vm.swappiness, value: 1}

  # All clients of a member that stops reconnect to the others at the same moment.
  - id: listen-backlog
    sysctl: {key: net.core.somaxconn, value: 4096}
