# shellcheck shell=sh disable=SC2154 # The caller sets config, and look sets seen.
# What `maintain` has to know of a host.

see_boot() {
    read -r boot </proc/sys/kernel/random/boot_id && emit boot "$boot"
}

see_shutdown() {
    [ "$(systemctl is-system-running)" != stopping ] || emit shutdown
}

see_maintenance() {
    promise_file hold "$config/hold"
    promise_file mark "$config/maintained"
    for folder in "${config%/*}"/*; do
        if [ "$folder" != "$config" ] && [ -e "$folder/had-wal" ]; then
            emit neighbour "${folder##*/}"
            promise_file record "${folder##*/}" "$folder/record.json"
        fi
    done
    emit_promised
    # Containers' processes are among these. One that ends meanwhile is no member of anything.
    for process in /proc/[0-9]*; do
        { read -r name <"$process/comm"; } 2>/dev/null || continue
        [ "$name" != etcd ] || grep -qsz '^PROVISION_GENERATION=' "$process/environ" ||
            [ ! -e "$process/exe" ] || emit stranger "${process##*/}"
    done
}
