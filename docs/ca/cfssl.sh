#!/bin/sh
# For tls.ca.sign: has cfssl sign the CSR on stdin. The arguments are those of `cfssl sign`, such as
# -remote ca.example.com:8888 -profile etcd.
set -eu
answer=$(cfssl sign "$@" -)
printf '%s\n' "$answer" | cfssljson -bare -stdout
