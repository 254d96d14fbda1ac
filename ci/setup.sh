# shellcheck shell=bash
# Sourced by the scripts beside it: installs what this machine lacks, and says what it installs.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

say() {
    printf '==> %s\n' "$*" >&2
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu. Assuming that it has the equivalents of: $*"
        return
    fi
    local package missing=() sudo=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt-get: ${missing[*]}"
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# Puts a Rust on PATH that is new enough.
need_rust() {
    local wanted found
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) || true
    if ! printf '%s\n' "$wanted" "$found" | sort --version-sort --check=quiet; then
        if ! command -v rustup >/dev/null; then
            need_packages curl ca-certificates
            say "Installing rustup in ${CARGO_HOME:-$HOME/.cargo}, without changing your PATH"
            curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs |
                sh -s -- -y --no-modify-path --default-toolchain none
        fi
        say "Using Rust $wanted, through rustup"
        rustup toolchain install "$wanted" --profile minimal --component clippy,rustfmt
        export RUSTUP_TOOLCHAIN=$wanted
    fi
}

# Installs those of cargo fmt, cargo clippy and ruff that are missing.
need_linters() {
    local command
    for command in fmt clippy; do
        if ! cargo "$command" --version >/dev/null 2>&1; then
            say "Installing cargo $command, through rustup"
            rustup component add "${command/fmt/rustfmt}"
        fi
    done
    command -v ruff >/dev/null || need_from_pip ruff ruff
}

# Puts a program first on PATH, from an environment of its own. Takes its name, and what pip is to install.
need_from_pip() {
    local environment
    environment=$(realpath -m "${CARGO_TARGET_DIR:-target}/python/$1")
    if [[ ! -x $environment/bin/$1 ]]; then
        say "Installing ${*:2} in $environment"
        python3 -m venv "$environment/venv"
        "$environment/venv/bin/pip" install --quiet "${@:2}"
        mkdir -p "$environment/bin"
        ln -sf "../venv/bin/$1" "$environment/bin/$1"
    fi
    PATH=$environment/bin:$PATH
}

# The prefix of Debian's HDF5 for openmpi, mpich or serial.
debian_hdf5() {
    echo "/usr/lib/$(gcc -print-multiarch)/hdf5/$1"
}

# Installs what the build needs. Where the system's default HDF5 and MPI are not both Open MPI's,
# and the user has chosen neither, chooses that pair.
need_build_tools() {
    need_packages gcc libc6-dev pkg-config libclang-dev libhdf5-openmpi-dev openmpi-bin gdb
    need_rust
    if [[ -z ${HDF5_DIR-}${MPICC-} && -d $(debian_hdf5 openmpi) ]] &&
        [[ $(pkg-config --cflags hdf5) != *hdf5/openmpi* || $(mpicc -show) != *openmpi* ]]; then
        HDF5_DIR=$(debian_hdf5 openmpi)
        export HDF5_DIR MPICC=mpicc.openmpi
        say "Building with HDF5_DIR=$HDF5_DIR MPICC=$MPICC"
    fi
}

# Builds h5repro, puts it on PATH, and moves to a directory that is removed at the end.
enter_scratch() {
    need_build_tools
    cargo build --release --locked
    PATH=$(realpath "${CARGO_TARGET_DIR:-target}/release"):$PATH
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
}

# Runs a command, which must succeed and print these words, however their lines are wrapped.
says() {
    local output words
    words=$(printf %s "$1" | tr -s ' \n' ' ')
    say "${*:2}"
    if ! output=$("${@:2}") || [[ $(tr -s ' \n' ' ' <<<"$output") != *"$words"* ]]; then
        printf '%s\nExpected it to say: %s\n' "$output" "$1" >&2
        exit 1
    fi
    printf '%s\n' "$output"
}
