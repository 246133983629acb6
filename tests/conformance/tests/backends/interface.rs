//! What the tests of the GPU backends' own interfaces share.

use std::fmt::Display;

/// Lists a module's tests with their names, as its parent's `Test`.
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[super::Test] = &[$((stringify!($name), $name)),*];
    };
}
pub(crate) use tests;

/// Values of both signs that repeat with a prime period.
pub fn repeating(len: usize, scale: f32) -> Vec<f32> {
    (0..len).map(|index| scale * ((index % 251) as f32 - 125.5) / 125.0).collect()
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, impl Display>, expected: &str) {
    let Err(error) = outcome else { panic!("not refused with {expected:?}") };
    assert!(error.to_string().contains(expected), "{error}");
}
