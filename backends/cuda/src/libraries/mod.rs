//! NVIDIA's libraries, loaded when they are first needed.
//!
//! cudarc gives the types and the signatures, which it derives from NVIDIA's headers. Its own
//! loader panics on a missing function, and does not look for `libnccl.so.2`.

#![allow(unsafe_code)]

pub(crate) mod cublas;
pub(crate) mod cudnn;
pub(crate) mod nccl;

use std::error::Error as _;
use std::ffi::{CStr, c_char};

use libloading::Library;

use crate::Error;

/// Declares a table of a library's functions, with `get` to load it once.
///
/// A function under `checked` returns its status as an integer, since a new release may have codes
/// that cudarc's enum lacks. Those under `text` describe a status, or the last failure.
macro_rules! library {
    (
        $table:ident($name:literal, $files:expr) from $bindings:ident;
        checked { $(fn $function:ident($($argument:ty),* $(,)?);)* }
        text { $(fn $describe:ident($($detail:ty),* $(,)?) $(-> $text:ty)?;)* }
    ) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        #[derive(Debug)]
        struct $table {
            $($function: unsafe extern "C" fn($($argument),*) -> u32,)*
            $($describe: unsafe extern "C" fn($($detail),*) $(-> $text)?,)*
        }

        impl $table {
            #[allow(clippy::type_complexity)]
            fn get() -> Result<&'static Self, $crate::Error> {
                // Nothing runs these: they compile only if the arguments are the header's.
                $(let _: unsafe fn($($argument),*) -> _ = $bindings::$function;)*

                static LOADED: std::sync::OnceLock<Result<$table, $crate::Error>> =
                    std::sync::OnceLock::new();
                let load = || {
                    let library = $crate::libraries::Loaded::open($name, &$files)?;
                    // SAFETY: the types are the header's, with integers for its enums.
                    unsafe {
                        Ok(Self {
                            $($function: library.function(stringify!($function))?,)*
                            $($describe: library.function(stringify!($describe))?,)*
                        })
                    }
                };
                LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
            }
        }
    };
}
use library;

/// Calls one of a table's functions, whose `check` turns the status into a result.
macro_rules! call {
    ($functions:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $functions.check(stringify!($function), ($functions.$function)($($argument),*))
    };
}
use call;

/// A library that stays loaded for ever, because it may have started threads.
struct Loaded {
    name: &'static str,
    library: &'static Library,
}

impl Loaded {
    /// The first of `files` that the system's loader finds.
    fn open(name: &'static str, files: &[&str]) -> Result<Self, Error> {
        let mut causes = Vec::new();
        for &file in files {
            // SAFETY: NVIDIA's libraries may be loaded at any time, on any thread.
            match unsafe { Library::new(file) } {
                Ok(library) => return Ok(Self { name, library: Box::leak(Box::new(library)) }),
                Err(error) => causes.push(cause_of(&error)),
            }
        }
        Err(Error::MissingLibrary { library: name, cause: causes.join("; ") })
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F: Copy>(&self, symbol: &str) -> Result<F, Error> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.library.get::<F>(symbol) }
            .map(|function| *function)
            .map_err(|error| Error::MissingLibrary { library: self.name, cause: cause_of(&error) })
    }
}

fn cause_of(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

/// # Safety
/// `text` must be null, or a string that ends in a zero.
unsafe fn failure(call: &'static str, code: u32, text: *const c_char) -> Error {
    // SAFETY: as the caller says.
    let text = if text.is_null() { c"no description" } else { unsafe { CStr::from_ptr(text) } };
    Error::Library { call, code, text: text.to_string_lossy().into_owned() }
}
