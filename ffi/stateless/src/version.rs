//! The version query.

use core::ffi::c_char;

/// The version of this header: 10000 * major + 100 * minor + patch.
pub const SGTULA_VERSION_NUMBER: u32 = 100;

/// The version of the library, in the form of SGTULA_VERSION_NUMBER.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_version_number() -> u32 {
    SGTULA_VERSION_NUMBER
}

/// The version of the library, as "major.minor.patch".
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
