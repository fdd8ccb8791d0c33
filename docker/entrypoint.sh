#!/usr/bin/env bash
# Takes the official container's flags, each with a value, and starts one run. Flags that it does
# not know go to `algoperf run`. A first word such as `regression` or `prepare` is that command.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.venv/bin:$PATH"

refuse() {
  echo "error: $1" >&2
  exit 2
}

is_true() {
  case ${2,,} in
    true | t | 1) return 0 ;;
    false | f | 0) return 1 ;;
    *) refuse "$1 must be true or false, not '$2'." ;;
  esac
}

if [[ $# == 0 || $1 == --help ]]; then
  exec python3 -m algoperf run --help
elif [[ $1 != -* ]]; then
  exec python3 -m algoperf "$@"
fi

flags=() dataset="" workload="" framework="" home="" scale="" requirements="" keep_alive=false
while (($#)); do
  if [[ $1 == --*=* ]]; then
    set -- "${1%%=*}" "${1#*=}" "${@:2}"
  fi
  (($# > 1)) || refuse "$1 needs a value."
  case $1 in
    -d | --dataset) dataset=$2 ;;
    -w | --workload) workload=$2 ;;
    -f | --framework) framework=$2 flags+=("--framework=$2") ;;
    -h | --home_dir) home=$2 ;;
    -s) flags+=("--submission_path=$2") ;;
    -t) flags+=("--tuning_search_space=$2") ;;
    -e) flags+=("--experiment_name=$2") ;;
    -m) flags+=("--max_global_steps=$2") ;;
    -c) flags+=("--save_checkpoints=$2") ;;
    -o) flags+=("--overwrite=$2") ;;
    -a | --keep_container_alive) if is_true "$1" "$2"; then keep_alive=true; fi ;;
    # Officially these act only together with -i.
    -r | --rsync_data | --data_bucket | --logs_bucket) ;;
    -i | --internal_contributor | --traindiffs_test)
      if is_true "$1" "$2"; then
        refuse "$1 is for the official maintainers' buckets and tests. Mount folders with -v."
      fi
      ;;
    --additional_requirements_path) requirements=$2 ;;
    --scale) scale=$2 ;;
    --*) flags+=("$1=$2") ;;
    *) refuse "unknown flag $1. See docker/README.md." ;;
  esac
  shift 2
done

[[ $workload =~ ^[[:alnum:]_]+$ ]] || refuse "-w must name a workload, as in -w wmt."
[[ $dataset =~ ^[[:alnum:]_]+$ ]] || refuse "-d must name the data set's folder, as in -d wmt."
[[ $framework =~ ^(jax|pytorch)$ ]] || refuse "-f must be jax or pytorch."

data=$home/data/$dataset
if [[ -d $data/$framework ]]; then # The official setup keeps ImageNet once for each.
  data+=/$framework
fi
if [[ -e $data ]]; then
  flags+=("--data_dir=$data")
elif [[ $scale == full || -n $(ls -A "$home/data" 2>/dev/null) ]]; then
  refuse "$data does not exist. Mount the data set there, or mount nothing to run at mini scale."
else
  echo "No data is mounted at $home/data, so this run is at mini scale, on the built-in data."
  scale=mini
fi

if [[ -n $requirements ]]; then
  python3 -m pip install -c constraints.txt -r "$requirements"
fi

mkdir -p "$home/logs"
exec 3> >(trap '' INT TERM USR1 && exec tee -a "$home/logs/${workload}_${framework}_$(date +%m-%d-%Y-%H-%M-%S).log")
logger=$!
python3 -m algoperf run "--workload=$workload" "--experiment_dir=$home/experiment_runs" \
  ${scale:+"--scale=$scale"} "${flags[@]}" >&3 2>&1 &
run=$!

# `docker stop` signals only this shell. The run must hear of it, to save a checkpoint.
trap 'keep_alive=false; kill -TERM "$run" 2>/dev/null || true' INT TERM USR1
code=0
while kill -0 "$run" 2>/dev/null; do
  wait "$run" || true
done
wait "$run" || code=$?
exec 3>&-
wait "$logger" || true

if $keep_alive; then
  echo "The run ended with code $code. The container stays up until it is stopped."
  sleep infinity &
  run=$!
  wait || true
fi
exit "$code"
