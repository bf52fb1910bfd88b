# shellcheck shell=sh disable=SC2154 # The caller sets config, and files.sh sets staged.
# Makes members' data out of a database, and a database out of a member's data.

# Sets $scratch to an empty folder in the directory $1, which goes when the script ends.
open_scratch() {
    scratch=$1/.scratch.etcdctl-provision
    remove_own "$scratch"
    mkdir -m 700 -- "$scratch"
}

# Like receive, for a snapshot that ends in the hash $4 of all before it. The tool that restores it
# computes that hash anyway, so what is left to see is that this is the snapshot that was meant.
receive_sealed() {
    if is_relayed; then
        receive "$@"
    else
        take "$1"
        seal=$(tail -c 32 -- "$staged" | od -An -v -tx1 | tr -d ' \n')
        [ "$(stat -c %s -- "$staged") $seal" = "$3 $4" ] || not_arrived "$1 did not arrive intact"
    fi
}

# Restores $staged. Arguments: the tool, and its flags.
restore_into_scratch() {
    tool=$1
    trap 'remove_own "$scratch"' EXIT
    shift
    env -i "$tool" snapshot restore "$staged" "--data-dir=$scratch/data" "$@" >"$scratch/log" 2>&1 ||
        fail "the snapshot does not unpack: $(grep -e '^Error' -e '^panic' "$scratch/log" || tail -n 1 "$scratch/log")"
    rm -- "$staged"
    # From 3.6, etcdctl prints its help for this command and reports success.
    has_wal "$scratch/data/member/wal" || fail "$tool restored nothing"
}

# Arguments: the data directory, the name of the staging folder, and the WAL's folder if it is
# apart. The staging folder in the data directory comes last, as it says that all is there.
keep_unpacked() {
    remove_own "$1"/.rebuilt-*.etcdctl-provision
    chown -hR etcd:etcd -- "$scratch/data"
    if [ $# -gt 2 ]; then
        remove_own "${3%/*}"/.rebuilt-*.etcdctl-provision
        mkdir -m 700 -- "${3%/*}/$2"
        mv -- "$scratch/data/member/wal" "${3%/*}/$2/"
    fi
    sync
    mv -T -- "$scratch/data" "$1/$2"
    flush "$1"
}

# With the same arguments. The log goes first and comes last, so that no old log is ever beside a
# new database, and each part is done only if a killed run has not done it.
swap_in() {
    if [ -d "$1/$2/member" ]; then
        for folder in "${3:-$1/member}" "$1/member"; do
            # For put_back: this rebuild has set it aside, and it ran with this generation.
            [ ! -d "$folder" ] || { readlink "$config/current" || true; } >"$folder/$2"
        done
        set_aside "${3:-$1/member}" "$1/member"
        mv -T -- "$1/$2/member" "$1/member"
    fi
    if [ $# -gt 2 ] && [ -d "${3%/*}/$2/wal" ]; then
        mv -T -- "${3%/*}/$2/wal" "$3"
        rmdir -- "${3%/*}/$2"
    fi
    has_wal "${3:-$1/member/wal}" || fail "the unpacked data in $1 is gone"
    remove_own "${1:?}/$2"
    relabel "$1" "${3:-$1}"
    sync
}

# What etcd has said until now was about other data.
mark_new_data() {
    mark had-wal
    touch -- "$config/had-wal"
}

drop_unpacked() {
    for dir; do remove_own "$dir"/.rebuilt-*.etcdctl-provision; done
}

# Undoes swap_in. Arguments: the name of the staging folder, the member's folder, the WAL's folder,
# and the directory that the WAL is in. The log comes last here too.
put_back() {
    for note in "$2".aside-*/"$1" "$4"/wal.aside-*/"$1"; do
        [ -f "$note" ] || continue
        generation=$(cat -- "$note") aside=${note%/*}
        [ -z "$generation" ] || [ ! -d "$config/$generation" ] || put_link "$config/current" "$generation"
        set_aside "${aside%.aside-*}"
        mv -T -- "$aside" "${aside%.aside-*}"
    done
    rm -f -- "$2/$1" "$3/$1"
    if has_wal "$3"; then mark_new_data; fi
    sync
}

# Runs etcd on $scratch/data until it has applied its whole log. It listens only on sockets in
# the scratch folder, so it needs no port, and no client or peer can find it.
run_scratch_etcd() {
    # Only a clean stop is sure to write to the database all that was applied, and etcd heeds the
    # signal only from a moment after it has said that it is ready.
    for _ in 1 2 3 4 5; do
        start_and_stop "$@"
        if grep -q 'closed etcd server' "$scratch/log"; then return 0; fi
    done
    fail "etcd did not stop cleanly on this data"
}

start_and_stop() {
    : >"$scratch/log"
    (
        cd "$scratch" || exit
        exec env -i "ETCD_UNSUPPORTED_ARCH=$arch" "$config/current/bin/etcd" --name=scratch --data-dir=data \
            --logger=zap --heartbeat-interval=20 --election-timeout=200 --quota-backend-bytes=-1 \
            --listen-client-urls=unix://client:1 --advertise-client-urls=unix://client:1 \
            --listen-peer-urls=unix://peer:1 "$@"
    ) >"$scratch/log" 2>&1 </dev/null 9>&- &
    etcd=$!
    tries=0
    until grep -q 'published local member to cluster' "$scratch/log"; do
        tries=$((tries + 1))
        if [ "$tries" -gt 12000 ] || ! grep -q '^State:.[^Z]' "/proc/$etcd/status" 2>/dev/null; then
            kill -s KILL "$etcd" 2>/dev/null || true
            fail "etcd does not start on this data: $(grep -m 1 -e '"fatal"' -e '"panic"' -e '^panic' "$scratch/log")"
        fi
        sleep 0.05
    done
    kill "$etcd"
    wait "$etcd" || true
}

# Prints the database. Arguments: the member's snap folder, its WAL's folder, the last segment, how
# many bytes of that are sound, and the record to follow them. Without that record, which commits
# them all, --force-new-cluster would drop the entries that the member did not know to be committed.
salvage() {
    trap 'remove_own "$scratch"' EXIT
    mkdir -p -- "$scratch/data/member"
    cp -RT -- "$1" "$scratch/data/member/snap"
    cp -RT -- "$2" "$scratch/data/member/wal"
    truncate -s "$4" -- "$scratch/data/member/wal/${3##*/}"
    printf %b "$5" >>"$scratch/data/member/wal/${3##*/}"
    run_scratch_etcd --force-new-cluster
    cat -- "$scratch/data/member/snap/db"
}
