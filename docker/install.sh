#!/usr/bin/env bash
# The image's install steps, in a script so that they can be run without a container engine:
#   docker/install.sh libraries jax|pytorch|both cpu|cuda
#   docker/install.sh algoperf
set -euo pipefail
cd "$(dirname "$0")/.."
pip=(.venv/bin/pip install --no-cache-dir -c constraints.txt)

if [[ ${1-} == algoperf ]]; then
  exec "${pip[@]}" --no-deps -e .
fi
if [[ ! "$*" =~ ^libraries\ (jax|pytorch|both)\ (cpu|cuda)$ ]]; then
  echo "error: FRAMEWORK must be jax, pytorch or both, and DEVICE cpu or cuda." >&2
  exit 2
fi
read -ra extras <<<"${2/both/jax pytorch}"

python3 -m venv .venv
if [[ $3 == cpu && $2 != jax ]]; then
  # On PyPI, torch brings several gigabytes of CUDA libraries.
  "${pip[@]}" --extra-index-url https://download.pytorch.org/whl/cpu torch
elif [[ $3 == cuda && $2 != pytorch ]]; then
  pip+=("jax[cuda13]")
fi
python3 - report "${extras[@]}" >.venv/requirements.txt <<'PYTHON'
import configparser, sys

setup = configparser.ConfigParser()
setup.read("setup.cfg")
print(setup["options"]["install_requires"], *map(setup["options.extras_require"].get, sys.argv[1:]))
PYTHON
"${pip[@]}" -r .venv/requirements.txt
