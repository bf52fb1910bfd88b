# shellcheck shell=sh disable=SC2154 # The caller sets config, digest, scope and configs, and files.sh sets staged.
# The job of `maintain`, and the marks by which a rerun knows how far it has got.

# Every cluster of the run that has a member here is told.
note_progress() {
    read -r boot </proc/sys/kernel/random/boot_id
    # shellcheck disable=SC2086 # Our paths hold no spaces.
    for folder in $configs; do
        stage "$folder/maintained"
        printf '1 %s %s %s %s %s\n' "$digest" "$scope" "$(date +%s)" "$boot" "$1" >"$staged"
        commit "$folder/maintained" root:root 644
    done
}

forget_progress() {
    ! grep -qsF -- "$digest" "$config/maintained" || unmark maintained
}

# As Debian and Ubuntu, SUSE and Red Hat say so.
asks_for_reboot() {
    [ -e /run/reboot-required ] || [ -e /run/reboot-needed ] ||
        { command -v needs-restarting && ! needs-restarting -r; } >/dev/null 2>&1
}

is_going_down() {
    [ "$(systemctl is-system-running)" = stopping ]
}

# Arguments: a command, and a test for whether a reboot follows. The first line says how it went.
# The output goes to a file, as a daemon that the command starts would keep a pipe open.
do_job() {
    if [ -n "$1" ]; then
        log=$config/maintain.log
        (umask 077 && : >"$log")
        status=0
        run_command "$1" 2>>"$log" || status=$?
        if [ "$status" != 0 ]; then
            echo "$status"
            tail -c 8000 -- "$log" | tail -n 20
            return
        fi
    fi
    if is_going_down || "$2"; then outcome=reboot; else outcome=ran; fi
    note_progress "$outcome"
    echo "$outcome $boot"
}

reboot_host() {
    is_going_down || systemctl reboot || is_going_down
}
