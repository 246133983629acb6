//! Another Rust static library, with its own copy of Rust's runtime.

#[unsafe(no_mangle)]
extern "C" fn neighbour_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| panic!("planted")).is_err()
}
