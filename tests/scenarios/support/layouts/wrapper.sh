# shellcheck shell=sh
# Turns the unit of env-file.sh into one that runs the member $1 in Docker, through a script.
cat >/usr/local/bin/etcd <<END
#!/bin/bash
/usr/bin/docker run --name=$1 --net=host --restart=on-failure:5 --env-file=/etc/etcd.env \\
  -v /etc/ssl/etcd/ssl:/etc/ssl/etcd/ssl:ro -v /var/lib/etcd:/var/lib/etcd:rw \\
  lab.invalid/etcd /usr/local/bin/etcd "\$@"
END
chmod +x /usr/local/bin/etcd
sed -i -e '/^Type=notify/d' -e "/^ExecStart=/i ExecStartPre=-/usr/bin/docker rm -f $1" \
    -e "/^ExecStart=/a ExecStop=/usr/bin/docker stop $1" /etc/systemd/system/etcd.service
