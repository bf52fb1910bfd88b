#!/bin/sh
# For tls.ca.sign: has Vault sign the CSR on stdin. $1 is the role's path, such as pki/sign/etcd.
# VAULT_ADDR and the token come from your environment.
exec vault write -field=certificate "$1" csr=- format=pem_bundle \
    common_name="$CERT_COMMON_NAME" exclude_cn_from_sans=true ttl="${CERT_SECONDS}s"
