//! Gives the linker the runtime's script and the board's memory map.

use std::{env, fs, io};

fn main() -> io::Result<()> {
    let [architecture, out] = ["CARGO_CFG_TARGET_ARCH", "OUT_DIR"]
        .map(|name| env::var(name).expect("cargo sets it for build scripts"));
    fs::copy(format!("memory/{architecture}.x"), format!("{out}/memory.x"))?;
    println!("cargo::rerun-if-changed=memory");
    println!("cargo::rustc-link-search={out}");
    // cortex-m-rt's script includes the map by itself.
    if architecture == "riscv32" {
        println!("cargo::rustc-link-arg=-Tmemory.x");
    }
    println!("cargo::rustc-link-arg=-Tlink.x");
    Ok(())
}
