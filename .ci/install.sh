# Sourced by the scripts beside it.

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs this version of a program from crates.io, unless it is there. These programs mostly wait
# for the compiler, so optimising them would take longer than it saves.
need_crate() {
    cargo install --quiet --locked --debug --config 'profile.dev.package."*".opt-level=0' \
        "$1" --version "$2"
}

# need_conda PACKAGE VERSION: installs a package from conda-forge by itself, and prints its prefix.
need_conda() {
    local prefix=$PWD/target/conda/$1-$2
    compgen -G "$prefix/conda-meta/$1-$2*.json" >/dev/null ||
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1=$2" >&2 || return
    echo "$prefix"
}

# Puts the source of this toolchain's standard library where `cargo -Zbuild-std` will look.
need_rust_source() {
    local version prefix library=lib/rustlib/src/rust/library
    prefix=$(rustc --print sysroot)
    [[ -d $prefix/$library ]] && return
    # Without `rustup component add rust-src`, conda-forge has the same files.
    version=$(rustc --version | cut -d' ' -f2)
    prefix=$PWD/target/rust-src-$version
    [[ -d $prefix/$library ]] ||
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge --no-deps "rust-src=$version"
    export __CARGO_TESTS_ONLY_SRC_ROOT=$prefix/$library
}

# Builds the command and the libraries for MPI as `mpi/install` does, but in the profile for long jobs.
# Prints their directory.
need_optimised() {
    cargo build --locked --profile jobs --no-default-features \
        -p shmlink-mpi -p shmlink-interposer -p shmlink-harness || return
    realpath "${CARGO_TARGET_DIR:-target}/jobs"
}
