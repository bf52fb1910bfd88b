# Lets only members reach the peer port. The hosts need nftables, and members need IP addresses.
# The rules have a table of their own, so other rules on the host stay as they are.
#
# A member that the inventory drops is shut out as soon as the rules change, which can be before it
# has left the cluster. Before you drop one, add a line for its address to firewall.nft.
tasks:
  - id: firewall-rules
    file:
      path: /etc/{{ cluster.service }}-firewall.nft
      template: firewall.nft

  - id: firewall-at-boot
    needs: [firewall-rules]
    unit:
      name: "{{ cluster.service }}-firewall.service"
      content: |
        [Unit]
        Description=Firewall rules for the etcd cluster {{ cluster.name }}
        After=nftables.service
        Before={{ cluster.service }}.service

        [Service]
        Type=oneshot
        RemainAfterExit=true
        ExecStart=/usr/sbin/nft -f /etc/{{ cluster.service }}-firewall.nft
        ExecStop=-/usr/sbin/nft delete table inet peers-{{ cluster.service }}

        [Install]
        WantedBy=multi-user.target

  # A command runs again when its text changes, so the comment reloads the rules with each change
  # to the port or the members.
  - id: firewall-reload
    needs: [firewall-at-boot]
    command:
      run: |
        # Port {{ cluster.peer_port }} for {{ cluster.members | map(attribute="address") | join(", ") }}
        /usr/sbin/nft -f /etc/{{ cluster.service }}-firewall.nft
