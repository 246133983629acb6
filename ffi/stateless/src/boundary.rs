//! Where Rust's errors and panics become a status and a text.

use sgtula_core::Error;

use crate::status::{SGTULA_ERROR_INVALID, SGTULA_OK, sgtula_status};

pub use message::CAPACITY as MESSAGE_CAPACITY;
pub(crate) use message::last_error;

/// An error that a C caller can be told.
pub trait Failure {
    /// Its code.
    fn status(&self) -> sgtula_status;

    /// Its text, in pieces, which spares firmware the formatting code.
    fn words(&self) -> [&str; 3];
}

/// An error with a fixed text.
#[derive(Clone, Copy, Debug)]
pub struct Refusal(pub sgtula_status, pub [&'static str; 3]);

impl Refusal {
    /// A setting is out of range.
    pub fn invalid(name: &'static str, requirement: &'static str) -> Self {
        Self(SGTULA_ERROR_INVALID, [name, " must be ", requirement])
    }
}

impl Failure for Refusal {
    fn status(&self) -> sgtula_status {
        self.0
    }

    fn words(&self) -> [&str; 3] {
        self.1
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidSetting { name, requirement } => Self::invalid(name, requirement),
            // C gives all of a call's buffers one length, so this is not expected.
            _ => Self::invalid("the buffers", "of one length"),
        }
    }
}

/// Runs the body of an exported function. Nothing unwinds out of it.
#[inline(always)]
pub fn boundary<F: Failure>(body: impl FnOnce() -> Result<(), F>) -> sgtula_status {
    let call = || body().map_or_else(|failure| report(&failure), |()| SGTULA_OK);
    cfg_select! {
        feature = "std" => {
            std::panic::catch_unwind(core::panic::AssertUnwindSafe(call)).unwrap_or_else(report_panic)
        }
        _ => call(),
    }
}

#[cold]
#[inline(never)]
fn report(failure: &impl Failure) -> sgtula_status {
    message::record(failure.words());
    failure.status()
}

#[cfg(feature = "std")]
#[cold]
fn report_panic(payload: std::boxed::Box<dyn core::any::Any + Send>) -> sgtula_status {
    let formatted = payload.downcast_ref().map(std::string::String::as_str);
    let text = formatted.or(payload.downcast_ref().copied()).unwrap_or("a panic");
    message::record(["a bug in sgtula: ", text, ""]);
    crate::status::SGTULA_ERROR_INTERNAL
}

/// The last error's text. It has no destructor, so C's exit handlers can still use it.
mod message {
    use core::ffi::c_char;
    use core::sync::atomic::{AtomicU8, Ordering};

    /// The most bytes of a text.
    ///
    /// cbindgen:ignore
    pub const CAPACITY: usize = if cfg!(feature = "std") { 2047 } else { 95 };

    /// The last byte is never written, so an interrupt can garble the text but not unterminate it.
    type Text = [AtomicU8; CAPACITY + 1];

    fn with_text<R>(work: impl FnOnce(&Text) -> R) -> R {
        cfg_select! {
            feature = "std" => {
                std::thread_local!(static TEXT: Text = const { [const { AtomicU8::new(0) }; _] });
                TEXT.with(work)
            }
            _ => {
                static TEXT: Text = [const { AtomicU8::new(0) }; _];
                work(&TEXT)
            }
        }
    }

    /// What does not fit is cut off.
    pub fn record(words: [&str; 3]) {
        let bytes = words.iter().flat_map(|word| word.bytes()).chain([0]);
        with_text(|text| {
            text[..CAPACITY]
                .iter()
                .zip(bytes)
                .for_each(|(slot, byte)| slot.store(byte, Ordering::Relaxed));
        });
    }

    pub fn last_error() -> *const c_char {
        with_text(|text| text.as_ptr().cast())
    }
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use core::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_text() {
        let status = boundary::<Refusal>(|| panic!("planted {}", core::hint::black_box(7)));
        assert_eq!(status, crate::status::SGTULA_ERROR_INTERNAL);
        // SAFETY: the text is terminated, and no other call fails while it is read.
        assert_eq!(unsafe { CStr::from_ptr(last_error()) }, c"a bug in sgtula: planted 7");
    }
}
