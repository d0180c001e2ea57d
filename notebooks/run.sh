#!/bin/sh
# Run every notebook from top to bottom and store its outputs; fail at the first error.
# Needs: pip install ".[notebooks]". To leave the notebooks as they are: run.sh --output-dir DIR
set -eu
[ $# -gt 0 ] || set -- --inplace
exec python -m nbconvert --to notebook --execute --coalesce-streams \
    --ExecutePreprocessor.record_timing=False --ExecutePreprocessor.timeout=900 \
    "$@" "$(dirname "$0")"/*.ipynb
