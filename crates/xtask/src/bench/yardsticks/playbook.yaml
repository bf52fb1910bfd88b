# The job of a first apply, less its preflight and its CA, as one would write it for Ansible.
- name: Install etcd
  hosts: all
  become: true
  gather_facts: false
  vars:
    account: etcd
    release: "{{ lookup('env', 'RELEASE') }}"
    founders: "{{ lookup('env', 'FOUNDERS') }}"
  tasks:
    - name: Create the account
      ansible.builtin.user: {name: etcd, system: true, create_home: false, shell: /usr/sbin/nologin}

    - name: Create the folders
      ansible.builtin.file: {path: "{{ item }}", state: directory, owner: etcd, mode: "0700"}
      loop: [/opt/etcd, /var/lib/etcd]

    - name: Copy the binaries
      ansible.builtin.copy: {src: "{{ item }}", dest: /opt/etcd/, mode: "0755"}
      with_fileglob: ["{{ release }}/etcd*"]

    - name: Copy the certificates
      ansible.builtin.copy: {src: "kit/{{ item }}", dest: /opt/etcd/, owner: etcd, mode: "0600"}
      loop: [ca.pem, admin.pem, admin-key.pem]

    - name: Write the unit
      ansible.builtin.template: {src: kit/etcd.service, dest: /etc/systemd/system/, mode: "0644"}

    - name: Start etcd
      ansible.builtin.systemd: {name: etcd, state: started, enabled: true, daemon_reload: true}

    - name: Wait for health
      ansible.builtin.command: >-
        /opt/etcd/etcdctl --endpoints=https://{{ inventory_hostname }}:2379 --cacert=/opt/etcd/ca.pem
        --cert=/opt/etcd/admin.pem --key=/opt/etcd/admin-key.pem endpoint health
      register: health
      until: health.rc == 0
      retries: 30
      delay: 1
      changed_when: false
