#!/bin/bash
# A whole recipe as one Slurm job. From the recipe's directory:
#
#     sbatch [--nodes N] [--gres gpu:G] [sbatch's options] utils/cluster/recipe.sbatch [run.sh's]
#
# Near its time limit the job has itself requeued, and then goes on from the stage that it was in.
#SBATCH --job-name=asrkit
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

[ -x run.sh ] || { echo "recipe.sbatch: submit this from a recipe's directory" >&2 && exit 1; }
mkdir -p exp/q
export ASRKIT_CMD_BACKEND=local # the shards share this job's cores
export ASRKIT_STAGE_FILE=$PWD/exp/q/recipe.$SLURM_JOB_ID.stage
export ASRKIT_STOP_FILE=$PWD/exp/q/recipe.$SLURM_JOB_ID.stop
rm -f "$ASRKIT_STOP_FILE"

stage_reached() { cat "$ASRKIT_STAGE_FILE" 2>/dev/null; }
if [ "${SLURM_RESTART_COUNT:-0}" -eq 0 ]; then rm -f "$ASRKIT_STAGE_FILE"; fi
resumed_at=$(stage_reached)

deadline=0 # for saving, which leaves half a minute of the five
trap 'touch "$ASRKIT_STOP_FILE"; deadline=$((SECONDS + 270))' USR1
trap 'terminated=true' TERM
terminated=false

if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then set -- --num-nodes "$SLURM_JOB_NUM_NODES" "$@"; fi
./run.sh --ngpu "${SLURM_GPUS_ON_NODE:-0}" "$@" ${resumed_at:+--stage "$resumed_at"} &
recipe=$!
is_running() { kill -0 $recipe 2>/dev/null; }
while is_running && ((!deadline || SECONDS < deadline)); do sleep 1; done

if $terminated; then # Slurm has ended run.sh too, but training may be saving
    for _ in {1..25}; do [ -s "$ASRKIT_STOP_FILE" ] || sleep 1; done
    exit 1
fi
# A stage that cannot save, and has had the whole time, would fare no better in another go.
has_advanced() { is_running && [ "$(stage_reached)" != "$resumed_at" ]; }
if [ -s "$ASRKIT_STOP_FILE" ] || has_advanced; then
    echo "recipe.sbatch: time is short in stage $(stage_reached); asking to be requeued"
    scontrol requeue Incomplete "$SLURM_JOB_ID" && exit 0
fi
wait $recipe
