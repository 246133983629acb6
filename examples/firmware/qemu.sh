# Installs QEMU, and runs firmware under it. Source it from bash.

source "$(dirname "${BASH_SOURCE[0]}")/../../.ci/tools.sh"

# Puts qemu-system-arm and qemu-system-riscv32 on the path. The packages are unpacked into the
# cache, because installing them can remove another version's qemu-utils.
install_qemu() {
    local prefix=$tools/qemu packages=(qemu-system-arm qemu-system-misc) libraries unpacked package
    PATH=$PATH:$prefix/usr/bin
    has_qemu &>/dev/null && return

    if ((EUID == 0)); then apt-get update -qq; else sudo apt-get update -qq; fi || return
    mapfile -t libraries < <(apt-cache depends "${packages[@]}" | awk '/Depends: (lib|zlib)/ { print $2 }' | sort -u)
    apt_install "${libraries[@]}" || return
    unpacked=$(mktemp -d) || return
    (cd "$unpacked" && apt-get download -qq -o APT::Sandbox::User=root "${packages[@]}") || return
    for package in "$unpacked"/*.deb; do dpkg -x "$package" "$unpacked" || return; done
    install -D -t "$prefix/usr/bin" "$unpacked"/usr/bin/qemu-system-{arm,riscv32} || return
    rm -r "$unpacked"
    has_qemu >/dev/null
}

has_qemu() { qemu-system-arm --version && qemu-system-riscv32 --version; }

# Runs a program that talks and exits by semihosting, and returns its exit status. Each instruction
# takes 1 ns of the board's time, so its timers count instructions.
# Usage: run_on_board m4f|m0|rv32 ELF [QEMU_ARGUMENT...]
run_on_board() {
    local machine
    case $1 in
    m4f) machine=(qemu-system-arm -M mps2-an386) ;;
    m0) machine=(qemu-system-arm -M microbit) ;;
    rv32) machine=(qemu-system-riscv32 -M virt -bios none) ;;
    *) echo "There is no board $1. Choose m4f, m0 or rv32." >&2 && return 2 ;;
    esac
    timeout "${BOARD_TIMEOUT:-120}" "${machine[@]}" -display none -monitor none -serial none -nic none \
        -semihosting-config enable=on,target=native -icount shift=0 -kernel "$2" "${@:3}" </dev/null
}

# Slows the board's time so far that its timer tells single instructions apart.
run_counting() { run_on_board "$1" "$2" -icount shift=7 2>&1 | sed '/nic .* has no peer/d'; }

fail() { echo "FAILED: $*" >&2 && exit 1; }
