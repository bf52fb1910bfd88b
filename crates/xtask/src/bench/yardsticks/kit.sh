#!/bin/sh
# Makes a CA, and one certificate that serves the hosts in the arguments for everything, in kit/.
set -eu
mkdir kit
cd kit
names=$(printf 'IP:%s,' "$@")IP:127.0.0.1
certify() {
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 "$@"
}
certify -subj /CN=ca -keyout ../ca-key.pem -out ca.pem
certify -subj /CN=admin -keyout admin-key.pem -out admin.pem -CA ca.pem -CAkey ../ca-key.pem \
    -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE
