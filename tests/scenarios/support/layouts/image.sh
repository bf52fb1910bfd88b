# shellcheck shell=sh
# Prints an image archive with the name $1, which holds the programs that follow in /usr/local/bin
# and runs $entrypoint.
image() (
    tag=$1
    shift
    cd "$(mktemp -d -p /run)" || exit
    mkdir -p root/usr/local/bin
    cp "$@" root/usr/local/bin
    for library in $(ldd /bin/sh "$@" 2>/dev/null | grep -o '/[^ :]*\.so[^ :]*' | sort -u); do
        cp --parents -L "$library" root
    done
    tar -cC root . >layer.tar
    sum=$(sha256sum <layer.tar)
    cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin"], "Entrypoint": ${entrypoint:-null}},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${sum%% *}"]}}
END
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$tag\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
    tar -c manifest.json config.json layer.tar
    rm -r "$PWD"
)
