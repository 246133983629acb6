//! What the programs share: an entry point, meters for instructions and stack, and the check of a
//! chain against known values.

#![no_std]

pub mod check;
pub mod console;
pub mod meter;
pub mod stack;

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;
use semihosting::process;

/// Why a program fails.
pub struct Failure(pub &'static str);

impl From<sgtula_core::Error> for Failure {
    fn from(error: sgtula_core::Error) -> Self {
        match error {
            sgtula_core::Error::InvalidSetting { name, .. }
            | sgtula_core::Error::LengthMismatch { name, .. } => Self(name),
            _ => Self("a call was refused"),
        }
    }
}

impl<E> From<sgtula_core::StepError<E>> for Failure {
    fn from(error: sgtula_core::StepError<E>) -> Self {
        match error {
            sgtula_core::StepError::Invalid(error) => error.into(),
            sgtula_core::StepError::Potential(_) => Self("the potential gave an error"),
        }
    }
}

/// Tells the debugger or the emulator how the program ended.
pub fn exit(result: Result<(), Failure>) -> ! {
    if let Err(Failure(reason)) = result {
        say!("FAILED: {reason}");
    }
    process::exit(result.is_err().into())
}

/// This needs a symbol that does not exist, so a program links only if nothing in it can panic.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn this_program_can_panic() -> !;
    }
    this_program_can_panic()
}
