#!/bin/sh
# Start a scheduler at tls://HOST:8786. Further options go to `dask scheduler`.
set -eu
host=${2:?usage: scheduler.sh KEYS HOST [OPTION...]}
keys=$1
shift 2

# The dashboard has no authentication, and --no-dashboard leaves its port open.
exec "$(dirname -- "$0")/with-tls.sh" "$keys" \
    dask scheduler --host "$host" --dashboard-address 127.0.0.1:8787 "$@"
