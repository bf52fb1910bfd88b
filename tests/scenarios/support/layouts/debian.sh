#!/bin/sh
# Debian's packages, set up for the member $1 at the address $2 in the initial cluster $3.
set -eu

# The package would start a cluster of one, whose data would have to be deleted again.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
dpkg -i /run/debs/*.deb
rm -r /usr/sbin/policy-rc.d /run/debs

# The unit sets the name and the data directory.
cat >>/etc/default/etcd <<END
ETCD_LISTEN_PEER_URLS="http://$2:2380"
ETCD_LISTEN_CLIENT_URLS="http://$2:2379,http://localhost:2379"
ETCD_INITIAL_ADVERTISE_PEER_URLS="http://$2:2380"
ETCD_ADVERTISE_CLIENT_URLS="http://$2:2379"
ETCD_INITIAL_CLUSTER="$3"
END
