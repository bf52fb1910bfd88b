# shellcheck shell=sh disable=SC2154 # The caller sets config and unit.
# The state of the member's process, and what it takes to call its API.

pulse() {
    # Without a record, a unit of this name is somebody else's.
    [ -f "$config/record.json" ] || return 0
    state=$(systemctl show -p MainPID -p ActiveState -p Job -- "$unit") || exit
    emit service "$state"
    pid=${state#*MainPID=}
    pid=${pid%%[!0-9]*}
    if [ "${pid:-0}" != 0 ]; then
        emit process \
            "$(tr '\000' '\n' <"/proc/$pid/cmdline")" \
            "$(grep -az '^PROVISION_GENERATION=' "/proc/$pid/environ" | tr -d '\000')"
    fi
    emit_file trust "$config/current/ca.pem"
    emit_file tls root "$config/tls/root.pem"
    emit_file tls root-key "$config/tls/root-key.pem"
}
