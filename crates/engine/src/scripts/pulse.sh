# shellcheck shell=sh disable=SC2154 # The caller sets config and unit.
# The state of the member's process, and what it takes to call its API.

pulse() {
    # Without a record, a unit of this name is somebody else's.
    [ -f "$config/record.json" ] || return 0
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
    promise_file trust "$config/current/ca.pem"
    promise_file tls root "$config/tls/root.pem"
    promise_file tls root-key "$config/tls/root-key.pem"
    emit_promised
}
