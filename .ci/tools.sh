# Installs and wraps the tools that the checks need beyond Rust. Source it from bash.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/sgtula-tools

# Usage: apt_install PACKAGE...
apt_install() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    # Background jobs take turns, because apt fails if it is already running. What the compiler for
    # firmware recommends is 1.5 GB of C++ libraries.
    mkdir -p "$tools"
    flock "$tools/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        sh -c 'apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@"' sh "$@"
}

install_linters() {
    [[ -x $tools/python/bin/pip ]] || python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet ruff==0.17.9 mypy==2.5.0 clang-format==23.1.8
    PATH=$tools/python/bin:$PATH
}

install_c_tools() {
    apt_install cmake make pkg-config g++ gcc-arm-none-eabi libnewlib-arm-none-eabi
    PATH=$tools/cbindgen/bin:$PATH
    # Debian has it ready built. Another version would lay the header out differently.
    is_cbindgen() { [[ $(cbindgen --version 2>/dev/null) == "cbindgen 0.29."* ]]; }
    is_cbindgen || { apt_install cbindgen-web && is_cbindgen; } ||
        cargo install --quiet --debug --locked cbindgen --version 0.29.4 --root "$tools/cbindgen"
}

install_arm_emulator() {
    apt_install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
}

# Fails quietly if rustup cannot reach its server. Calls take turns, because it has no lock of its own.
try_rustup() {
    mkdir -p "$tools"
    flock "$tools/rustup.lock" timeout 120 rustup "$@" >/dev/null 2>&1
}

# Prints the directory of the standard library's source: rustup's, or else conda-forge's copy.
rust_source() {
    local version prefix
    version=$(rustc --version | cut -d' ' -f2)
    prefix=$tools/rust-src-$version
    if [[ -d $prefix ]]; then
        :
    elif try_rustup component add rust-src; then
        prefix=$(rustc --print sysroot)
    else
        micromamba create -q -y -p "$prefix" -c conda-forge --no-deps "rust-src=$version" >&2 || return
    fi
    echo "$prefix/lib/rustlib/src/rust/library"
}

# Runs cargo for another target, building LIBRARY (core or std) from source.
# Usage: cargo_from_source TARGET LIBRARY SUBCOMMAND ARGUMENT...
cargo_from_source() {
    local target=$1 library=$2 subcommand=$3 source
    shift 3
    source=$(rust_source) || return
    # A directory of its own, because RUSTC_BOOTSTRAP would invalidate other builds.
    CARGO_TARGET_DIR=$PWD/target/cross RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$source \
        cargo "$subcommand" "-Zbuild-std=$library" --target "$target" "$@"
}

# The same, but with rustup's build of the library if it can be had.
cross_cargo() {
    if try_rustup target add "$1"; then
        CARGO_TARGET_DIR=$PWD/target/cross-prebuilt cargo "$3" --target "$1" "${@:4}"
    else
        cargo_from_source "$@"
    fi
}

# NVIDIA's assembler, its runtime, and the stub of its driver that programs link against. No GPU is needed.
install_cuda_tools() {
    local prefix=$tools/cuda
    [[ -x $prefix/bin/ptxas && -e $prefix/targets/x86_64-linux/lib/libcudart.so ]] || micromamba create -q -y -p "$prefix" -c conda-forge --no-deps \
        cuda-nvcc-tools=13.0 cuda-cuobjdump=13.0 cuda-nvdisasm=13.0 \
        cuda-driver-dev_linux-64=13.0 cuda-cudart-dev_linux-64=13.0 \
        cuda-cudart_linux-64=13.0 cuda-crt-dev_linux-64=13.0
    PATH=$PATH:$prefix/bin
    export CUDA_LIBRARY_PATH=$prefix
}

# Builds the stand-in for NVIDIA's driver, and prints the directory to put in LD_LIBRARY_PATH.
build_stand_in() {
    local target=$PWD/target/stand-in
    # Without the CPU's own fused multiply-add, each would be a library call.
    RUSTFLAGS=-Ctarget-cpu=native cargo build --quiet --release --locked --target-dir "$target" \
        --manifest-path tests/cuda-stand-in/Cargo.toml >&2 || return
    mkdir -p "$target/driver"
    # The loader knows a file by its inode, so these names share one copy and its devices.
    for name in libcuda.so.1 libcublas.so.13 libcudnn.so.9 libnccl.so.2; do
        ln -sf ../release/libcuda.so "$target/driver/$name"
    done
    echo "$target/driver"
}
