#!/bin/sh
# Make a new folder KEYS with a cluster's authority and a key for each role, valid for a year.
set -eu
keys=${1:?usage: certificates.sh KEYS}

umask 077
mkdir -- "$keys"
CDPATH='' cd -- "$keys"
# Without the authority's key, nobody can add a certificate later.
trap 'rm -f ca.key request.csr' EXIT

new_key() {
    openssl ecparam -name prime256v1 -genkey -noout -out "$1"
}

new_key ca.key
openssl req -x509 -key ca.key -subj "/CN=dfcm authority" -days 365 -out ca.pem
serial=0
for role in scheduler worker client; do
    serial=$((serial + 1))
    new_key "$role.pem"
    openssl req -new -key "$role.pem" -subj "/CN=dfcm $role" -out request.csr
    openssl x509 -req -in request.csr -CA ca.pem -CAkey ca.key -set_serial "$serial" -days 365 \
        >>"$role.pem"
done
