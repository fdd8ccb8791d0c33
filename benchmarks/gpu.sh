#!/usr/bin/env bash
# Checks and times algoperf on a machine with one GPU. Each part takes under 10 minutes.
#     benchmarks/gpu.sh tests|mini|full|speed ...
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT
python -c 'import torch; print(torch.cuda.get_device_name())'

run() { python submission_runner.py --experiment_dir "$runs" --rng_seed 0 --profile "$@"; }

for part in "$@"; do
  if [[ $part == tests ]]; then
    python -m pytest -q
    continue
  fi
  for framework in ${FRAMEWORKS:-jax pytorch}; do
    case $part in
      mini)
        run -w wmt -s shampoo -f "$framework"
        ;;
      full) # The official batch size, past two root computations.
        run -w wmt -s shampoo -f "$framework" --scale full -m 210 --config.eval_examples=128 \
          --config.step_hint=9000 --nosave_intermediate_checkpoints
        ;;
      speed)
        python benchmarks/speed.py step -f "$framework" --steps 50
        python benchmarks/speed.py beam_search -f "$framework" --batch_size 128
        python benchmarks/speed.py pipeline -f "$framework"
        ;;
      *)
        echo "unknown part: $part" >&2
        exit 2
        ;;
    esac
  done
done
