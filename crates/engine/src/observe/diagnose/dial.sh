# shellcheck shell=bash
# Does $1, connect or send, to the TCP port $3 of the address $2. The caller limits the time.

# In microseconds. Older releases of bash have to ask date.
now() {
    time=${EPOCHREALTIME:-$(date +%s.%6N)}
    time=${time/./}
}

# The line of our socket in the kernel's table, which it leaves when the peer resets it.
socket() {
    inode=$(readlink /proc/$$/fd/3)
    grep -hm1 -E "^ *([^ ]+ +){9}${inode//[!0-9]/} " /proc/net/tcp /proc/net/tcp6
}

if [ "$1" = connect ]; then
    echo dialling
    # A slow first answer may be the fault of a busy host, so it is asked for again.
    for _ in 1 2 3 4; do
        now
        began=$time
        if exec 3<>"/dev/tcp/$2/$3"; then outcome=connected; else outcome=failed; fi
        now
        echo "$outcome $((time - began))"
        exec 3>&-
        [ $((time - began)) -gt 20000 ] || break
    done
    exit
fi

# More than a jumbo frame, in one write. The peer's kernel acknowledges it, whatever its program
# does. It is the start of a longer TLS record, so that etcd sees only a caller that hung up.
exec 3<>"/dev/tcp/$2/$3" || exit
printf '\026\003\001\076\200%9995s' '' | dd bs=10000 count=1 iflag=fullblock >&3 2>/dev/null
now
deadline=$((time + 1200000))
while read -r _ _ _ state queues _ < <(socket) && [ "$state" = 01 ] && [ "${queues%:*}" != 00000000 ]; do
    now
    if [ "$time" -gt "$deadline" ]; then
        echo stuck
        exit
    fi
    sleep 0.05
done
