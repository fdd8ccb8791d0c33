#!/usr/bin/env bash
# Checks and times algoperf on a machine with one GPU.
#     [WORKLOADS=...] [FRAMEWORKS=...] benchmarks/gpu.sh tests|mini|full|speed ...
# A part takes a few minutes for one workload and framework, most of it compiling.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT
python -c 'import torch; print(torch.cuda.get_device_name())'

run() { python submission_runner.py --experiment_dir "$runs" -s shampoo --rng_seed 0 --profile "$@"; }

check() {
  local part=$1 what=(-w "$2" -f "$3") parts=1
  # The official batches of these are meant for several GPUs.
  if [[ $2 =~ ^(imagenet|librispeech|finewebedu) ]]; then parts=8; fi
  case $part in
    mini) run "${what[@]}" ;;
    full) # Past Shampoo's first root computation.
      run "${what[@]}" --scale full -m 110 --nosave_checkpoints --micro_batches "$parts"
      ;;
    speed) python benchmarks/speed.py "${what[@]}" --plain --micro_batches "$parts" ;;
    *) echo "unknown part: $part" >&2 && exit 2 ;;
  esac
}

scored="criteo1tb fastmri finewebedu_lm imagenet_resnet imagenet_vit librispeech_conformer
  librispeech_deepspeech ogbg wmt"
for part in "$@"; do
  if [[ $part == tests ]]; then
    python -m pytest -q
    continue
  fi
  for workload in ${WORKLOADS:-$scored}; do
    for framework in ${FRAMEWORKS:-jax pytorch}; do
      check "$part" "$workload" "$framework"
    done
  done
done
