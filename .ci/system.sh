# shellcheck shell=bash
# What tests/test_deploy*.py need. Sourced on Debian, as root, with the project's venv on PATH.

if ! hash ip ss nsenter openssl munged slurmctld slurmd sbatch shellcheck 2>/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        iproute2 util-linux openssl munge slurm-wlm shellcheck
fi

python -m pip install --quiet kubernetes-validate

# Debian's docker-compose is the retired version 1.
if [ ! -x /opt/dfcm-compose/bin/docker-compose ]; then
    micromamba create --quiet --yes --prefix /opt/dfcm-compose --channel conda-forge docker-compose
fi
export PATH="$PATH:/opt/dfcm-compose/bin"
