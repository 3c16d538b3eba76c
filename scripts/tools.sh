# Sourced by the other scripts: installs outside tools on first use, on x86-64 Debian or Ubuntu.
# They go under $NVTX_TOOLS. Debian's packages need root or sudo, and conda-forge's need micromamba.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${NVTX_TOOLS:-$HOME/.cache/nvtx-tools}
target=${CARGO_TARGET_DIR:-$root/target}
cd "$root"

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Runs a command that only needs the library inside `nvtx-record` to build, so it is not optimised.
with_plain_recorder() {
  CARGO_PROFILE_RECORDER_OPT_LEVEL=0 CARGO_PROFILE_RECORDER_LTO=off "$@"
}

debian() {
  dpkg -s "$@" &>/dev/null && return
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# conda FOLDER PACKAGE...
conda() {
  compgen -G "$tools/$1/conda-meta/*.json" >/dev/null && return
  command -v micromamba >/dev/null || { echo "micromamba is needed to install $2: see mamba.readthedocs.io" >&2; exit 1; }
  rm -rf "${tools:?}/$1"
  micromamba create -y -q -p "$tools/$1" -c conda-forge --no-deps "${@:2}" >&2
}

# pypi FOLDER PACKAGE...
pypi() {
  [[ -f $tools/$1/.installed ]] && return
  python3 -m pip --version >/dev/null || debian python3-pip
  python3 -m pip install -q --upgrade --disable-pip-version-check --target "$tools/$1" "${@:2}" >&2
  touch "$tools/$1/.installed"
}

# NVIDIA's headers, with its export library in ../lib.
need_headers() {
  pypi headers nvidia-nvtx==13.5.76
  export NVTX_INCLUDE=$tools/headers/nvidia/cu13/include
}

# conda-forge has no Nsight Systems package, but its Nsight Compute package carries one. It needs no GPU.
need_nsight() {
  conda nsight nsight-compute=2026.1.0
  debian sqlite3 libdw-dev libcap2
  NSYS=$(echo "$tools"/nsight/nsight-compute-*/host/target-linux-x64/nsys)
  export NSYS
}

# Perfetto's protos and trace processor, and Python's nvtx package.
need_python_packages() {
  pypi python perfetto==0.59.1 protobuf viztracer==1.1.1 nvtx==0.2.14
  command -v node >/dev/null || debian nodejs
  export NVTX_PYTHON=$tools/python
}

# The model and the programs of examples/embeddings. Arguments go to Cargo.
need_embeddings() {
  debian curl ca-certificates
  examples/embeddings/fetch-model "$tools/minilm"
  cargo build -q --release --locked --manifest-path examples/embeddings/Cargo.toml --target-dir "$target/embeddings" "$@"
  export EMBEDDINGS=$target/embeddings/release EMBEDDINGS_MODEL=$tools/minilm
}

# No package index has a binary of it. An unoptimised build is the quickest, and fast enough.
need_semver_checks() {
  PATH=$tools/semver/bin:$PATH
  [[ -x $tools/semver/bin/cargo-semver-checks ]] && return
  CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false \
    cargo install -q --debug --locked --root "$tools/semver" --target-dir "$tools/semver/build" cargo-semver-checks@0.51.0
  rm -rf "$tools/semver/build"
}
