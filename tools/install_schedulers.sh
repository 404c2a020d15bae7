#!/usr/bin/env bash
# Install Debian's Slurm and Grid Engine, for the tests of slurm.pl and queue.pl. This needs root,
# and is meant for a disposable machine. It starts no daemon: the tests start clusters of their own.
set -euo pipefail

packages=(munge slurmctld slurmd slurm-client gridengine-master gridengine-exec gridengine-client
    iproute2)
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" = installed ]; then
    exit 0
fi

# Debian's packages start their daemons, on every interface, unless this policy forbids it.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod +x $policy
fi
status=0
$policy slurmd start || status=$?
if [ $status -ne 101 ]; then
    echo "tools/install_schedulers.sh: error: $policy would let the daemons start." >&2
    exit 1
fi

export DEBIAN_FRONTEND=noninteractive
echo 'gridengine-common shared/gridengineconfig boolean false' | debconf-set-selections
apt-get update --quiet=2
apt-get install --quiet=2 --yes --no-install-recommends "${packages[@]}" >/dev/null
