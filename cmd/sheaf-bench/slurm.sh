# Starts a private Slurm in the current folder, and prints the microseconds that sbatch takes to accept an array.
# $1 is the array's size, and $2 the number of cores. The daemons end with this script's PID namespace.
set -eu
size=$1
cores=$2

await() {
  for _ in $(seq 1200); do
    if "$@"; then return; fi
    sleep 0.05
  done
  echo "waited a minute for: $*" >&2
  tail ./*.log >&2
  exit 1
}

node_is_idle() { [ "$(sinfo --noheader --format=%t 2>>sinfo.log)" = idle ]; }

export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=bench
SlurmctldHost=localhost
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$cores
PartitionName=main Nodes=localhost Default=YES State=UP

# The defaults refuse an array of more than 1,000.
MaxArraySize=$((size + 1))
MaxJobCount=$((size * 2))
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU

# Nothing is taken from the machine's own installation, or left in it.
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/controller
SlurmctldPidFile=$PWD/controller.pid
SlurmdSpoolDir=$PWD/node
SlurmdPidFile=$PWD/node.pid
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny

# No job runs, so none needs cgroups, MPI or accounting.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
JobAcctGatherType=jobacct_gather/none
CONF

(umask 077 && head -c 256 /dev/urandom >munge.key)
munged --foreground --force --socket="$PWD/munge.socket" --key-file="$PWD/munge.key" \
  --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" >munged.log 2>&1 &
await test -S munge.socket
slurmctld -D -c >slurmctld.log 2>&1 &
slurmd -D -N localhost >slurmd.log 2>&1 &
await node_is_idle

start=${EPOCHREALTIME//[.,]/}
sbatch --hold --array="1-$size" --output=/dev/null --wrap=true >sbatch.log
end=${EPOCHREALTIME//[.,]/}
echo $((end - start))
