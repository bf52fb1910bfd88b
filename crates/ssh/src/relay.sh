# shellcheck shell=bash
# Joins stdin and stdout to TCP port $2 of $1, where sshd will not. $3 and $4 are printed when it
# is connected and when it cannot. Nothing is copied before a line arrives, so that no data can
# follow on the heels of the greeting.
if ! exec 3<>"/dev/tcp/$1/$2"; then
    printf '%s' "$4" >&2
    exit 1
fi
printf '%s' "$3"
read -r _
exec 2>/dev/null
cat <&3 &
exec >&3
cat
kill $!
