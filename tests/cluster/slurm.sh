#!/usr/bin/env bash
# Runs a one-node Slurm on loopback until it is stopped. It needs root, slurm-wlm and munge.
#     tests/cluster/slurm.sh FOLDER &
#     export SLURM_CONF=FOLDER/slurm.conf
# The tests start it in a network namespace, which nothing else can reach.
set -euo pipefail
mkdir -p "$1"/{state,spool}
folder=$(realpath "$1")
host=$(hostname -s)
# The daemons listen on the address of the host's name.
[[ $(getent ahostsv4 "$host") == 127.* ]] || { echo "$host is not loopback" >&2 && exit 1; }
export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$host CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
# No job is confined, and this plugin, unlike the newer one, then needs no systemd.
echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
  --pid-file "$folder/munged.pid" --seed-file "$folder/munge.seed" &
until [[ -S $folder/munge.socket ]]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
wait -n
