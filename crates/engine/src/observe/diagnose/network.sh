# shellcheck shell=sh
# Calls peers from this host, and listens for their calls. It writes no file.

tell_time() {
    emit time "$1" "$(date +%s%N)"
}

# The lines of the sockets that listen on the port $1, with their addresses and inodes.
listeners() {
    grep -hE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6 |
        while read -r _ address _ _ _ _ _ _ _ inode _; do
            echo "${address%:*} $inode"
        done
}

see_listeners() {
    emit listeners "$1" "$(listeners "$1")"
}

# Where nothing listens on the port $1, a refusal proves nothing. So this listens there for a few
# seconds, and never reads. $2 is the cluster's lock, unless we hold it: the run that does may be
# about to start etcd.
stand_in() {
    [ -z "$(listeners "$1")" ] || return 0
    [ ! -e "$2" ] || flock -ns "$2" true || return 0
    # shellcheck disable=SC2154 # The caller sets unit.
    case $(systemctl show -p ActiveState -- "$unit") in
    *=inactive | *=failed) ;;
    *) return 0 ;;
    esac
    for program in systemd-socket-activate /usr/lib/systemd/systemd-activate ''; do
        ! command -v "$program" >/dev/null || break
    done
    [ -n "$program" ] || return 0
    timeout 15 "$program" -l "$1" sleep 15 </dev/null >/dev/null 2>&1 9>&- &
    emit stand-in "$1" "$!"
    for _ in $(seq 100); do
        [ -z "$(listeners "$1")" ] && kill -0 "$!" || return 0
        sleep 0.01
    done
}

# Ends the stand-in $2 on the port $1, unless it has ended and left its ID to another process.
stand_down() {
    tr '\000' ' ' <"/proc/$2/cmdline" | grep -q "^timeout 15 .* -l $1 sleep 15 \$" || return 0
    kill "$2"
    for _ in $(seq 100); do
        [ -n "$(listeners "$1")" ] || return 0
        sleep 0.01
    done
}

# How many ICMP messages have said that a destination is unreachable.
see_rejections() {
    emit rejections "$1" "$(grep -h -e '^Icmp: ' -e '^Icmp6InDestUnreachs' /proc/net/snmp /proc/net/snmp6)"
}

# Calls the member $1 at the IP address $2 and the port $3. $4 is "large" to try large packets too.
# The time is enough for the first packet to be sent twice.
# shellcheck disable=SC2154 # The caller sets dialler to the text of dial.sh.
call() {
    said=$(timeout 1.5 bash --norc -c "$dialler" dial connect "$2" "$3" 2>&1)
    case $4:$said in
    large:*connected*)
        said="$said
$(timeout 2.5 bash --norc -c "$dialler" dial send "$2" "$3" 2>&1)"
        ;;
    *connected* | *refused*) ;;
    *) ! grep -qE "^$2 +[^ ]+ +0x0 " /proc/net/arp || said="$said
no neighbour" ;;
    esac
    emit call "$1:$3" "$2" "$said" "$(ip route get "$2" 2>/dev/null)"
}

call_name() {
    answer=$(timeout 3 getent ahosts "$2")
    for address in $(printf '%s\n' "$answer" | sed -n 's/ .*STREAM.*//p'); do
        call "$1" "$address" "$3" "$4" &
    done
    [ -n "$answer" ] || emit unresolved "$1"
    wait
}

# Asks only tools whose kernel side is in use, since asking would load it.
see_firewall() {
    if systemctl is-active --quiet firewalld; then
        emit firewall firewalld ''
    elif grep -qs '^ENABLED=yes' /etc/ufw/ufw.conf; then
        emit firewall ufw ''
    elif grep -qs filter /proc/net/ip_tables_names && iptables -w 1 -S | grep -qE 'DROP|REJECT'; then
        emit firewall iptables ''
    elif grep -qs '^nf_tables ' /proc/modules || grep -qsm1 ' nft_do_chain' /proc/kallsyms; then
        emit firewall nftables "$(nft list ruleset | grep -E '^table|chain |hook|drop|reject|jump|goto')"
    fi
}

meanwhile() {
    "$@" &
}
