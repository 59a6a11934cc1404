#!/usr/bin/env bash
# Run test_screens.py on two emulated ARM processors, one with the dot product and one without.
# Usage: emulate_arm.sh PYTHON FOLDER [PYTEST_OPTION...]
# FOLDER keeps an ARM copy of PYTHON and its packages. It needs Linux, micromamba and qemu-user-static.
set -euo pipefail
python=${1:?Give the Python of an environment that has the project installed.}
folder=$(realpath --canonicalize-missing "${2:?Give a folder for the ARM environment.}")
shift 2
project=$(realpath "$(dirname "$0")/../..")
system=$folder/python/aarch64-conda-linux-gnu/sysroot
for program in micromamba qemu-aarch64-static; do
    command -v "$program" >/dev/null || { echo "$program is missing" >&2; exit 1; }
done

version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
pins=$("$python" -c 'import sys, importlib.metadata as m; print(*(f"{p}=={m.version(p)}" for p in sys.argv[1:]))' \
    lazy-loader llvmlite locket numba numpy pytest scipy)
if [[ ! -f $folder/installed || $(<"$folder/installed") != "$version $pins" ]]; then
    rm -rf "$folder/python" "$folder/packages"
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --no-pyc --prefix "$folder/python" \
        --platform linux-aarch64 --channel conda-forge "python=$version" sysroot_linux-aarch64=2.28 libstdcxx
    # shellcheck disable=SC2086
    "$python" -m pip install --quiet --target "$folder/packages" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 $pins
    echo "$version $pins" >"$folder/installed"
fi

# Arguments: QEMU's model, its part number and extra features as Linux lists them, and the instructions to expect.
run_on() {
    echo "On $1:"
    # QEMU 7 would show the host's file, from which LLVM could not recognise the processor.
    mkdir -p "$system/proc"
    printf 'processor\t: 0\nFeatures\t: fp asimd %s\nCPU implementer\t: 0x41\nCPU part\t: %s\n' "$3" "$2" \
        >"$system/proc/cpuinfo"
    rm -rf "$folder/kernels" # Numba shows no assembly for a cached kernel.
    env --ignore-environment --chdir "$project" EXPECTED_BYTE_INSTRUCTIONS="$4" NUMBA_CACHE_DIR="$folder/kernels" \
        PYTHONPATH="$folder/packages" LD_LIBRARY_PATH="$folder/python/lib" \
        "$(command -v qemu-aarch64-static)" -cpu "$1" -L "$system" "$folder/python/bin/python$version" \
        -m pytest --noconftest -q tests/kernels/test_screens.py "${@:5}"
}

run_on neoverse-n1 0xd0c "atomics asimddp" "sdot udot" "$@"
run_on cortex-a72 0xd08 "" "" "$@"
