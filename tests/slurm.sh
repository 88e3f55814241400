#!/usr/bin/env bash
# Runs a command beside a real one-node Slurm on loopback:  tests/slurm.sh make test
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail

state=$(mktemp -d)
trap 'scancel --user root 2>/dev/null || true; kill $(jobs -p) 2>/dev/null; wait; rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
read -r controller_port node_port < <(python3 -c '
import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in held))')

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=ablate-test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$state/munge.socket,cred_expire=5
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=32000
PartitionName=main Nodes=node Default=YES State=UP
CONF

head -c 128 /dev/urandom >"$state/munge.key"
chmod 600 "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2>"$state/munge.log" &
for _ in $(seq 50); do [ -S "$state/munge.socket" ] && break || sleep 0.1; done
slurmctld -D >"$state/controller.log" 2>&1 &
slurmd -D -N node >"$state/node.log" 2>&1 &

for _ in $(seq 30); do
    if [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; then
        ABLATE_TEST_SLURM=1 "$@"
        exit
    fi
    sleep 1
done
tail -n 20 "$state"/*.log >&2
echo "Slurm did not start." >&2
exit 1
