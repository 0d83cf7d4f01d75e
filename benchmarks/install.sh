# Sourced from the root folder: installs the peers into .venv-bench, if they are not there.
# shellcheck shell=sh
[ -x .venv-bench/bin/python ] || "${PYTHON:-python3}" -m venv .venv-bench
wanted=$(cat requirements.txt benchmarks/requirements.txt)
if [ "$wanted" != "$(cat .venv-bench/installed 2>/dev/null)" ]; then
    echo "Installing the peers into .venv-bench" >&2
    .venv-bench/bin/python -m pip install --quiet --disable-pip-version-check \
        -r requirements.txt -r benchmarks/requirements.txt >&2
    printf '%s\n' "$wanted" >.venv-bench/installed
fi
