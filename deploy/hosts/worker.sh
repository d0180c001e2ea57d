#!/bin/sh
# Start a worker for the scheduler at tls://HOST:8786. Further options go to `dask worker`.
set -eu
address=${2:?usage: worker.sh KEYS tls://HOST:8786 [OPTION...]}
keys=$1
shift 2

# The dashboard has no authentication, and --no-dashboard leaves its port open.
exec "$(dirname -- "$0")/with-tls.sh" "$keys" \
    dask worker "$address" --dashboard-address 127.0.0.1:0 "$@"
