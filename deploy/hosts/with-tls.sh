#!/bin/sh
# Run a command with Dask set to mutual TLS, using the folder that certificates.sh made.
set -eu
: "${2:?usage: with-tls.sh KEYS COMMAND [ARGUMENT...]}"
keys=$(CDPATH='' cd -- "$1" && pwd)
shift

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$keys/ca.pem"
export DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT="$keys/scheduler.pem"
export DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT="$keys/worker.pem"
export DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT="$keys/client.pem"
exec "$@"
