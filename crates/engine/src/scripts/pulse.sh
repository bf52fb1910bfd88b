# shellcheck shell=sh disable=SC2154 # The caller sets config and unit.
# The state of the member's process, and what it takes to call its API.

see_service() {
    # The last two are for see_unit, as each call of systemctl is dear.
    service=$(systemctl show -p MainPID -p ActiveState -p Job -p FragmentPath -p UnitFileState -- "$unit") || exit
    emit service "$service"
    pid=${service#*MainPID=}
    pid=${pid%%[!0-9]*}
    if [ "${pid:-0}" != 0 ]; then
        emit process \
            "$(tr '\000' '\n' <"/proc/$pid/cmdline")" \
            "$(grep -aow 'PROVISION_GENERATION=[0-9a-f]*' "/proc/$pid/environ")"
    fi
}

pulse() {
    # Without a record, a unit of this name is somebody else's, and only an adoption asks after it.
    [ -f "$config/record.json" ] || [ "${1:-}" = adopting ] || return 0
    see_service
    promise_file trust "$config/current/ca.pem"
    promise_file tls root "$config/tls/root.pem"
    promise_file tls root-key "$config/tls/root-key.pem"
    promise_file tls server-name "$config/tls/server-name"
    emit_promised
}
