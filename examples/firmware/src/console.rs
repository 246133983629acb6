//! Printing by semihosting. The usual `println!` and float formatting would bring in panics.

use core::fmt;

use semihosting::sys::arm_compat::sys_writec;

/// Prints a line on the debugger's or the emulator's console.
#[macro_export]
macro_rules! say {
    ($($arguments:tt)*) => { $crate::console::print_line(format_args!($($arguments)*)) };
}

/// What [`say`] calls.
pub fn print_line(line: fmt::Arguments) {
    let _ = fmt::write(&mut Console, format_args!("{line}\n"));
}

struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(sys_writec);
        Ok(())
    }
}

/// A value below 4e9 in magnitude, shown with so many decimal places, from 1 to 9.
pub struct Decimal(pub f32, pub u32);

impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(value, places) = *self;
        if !value.is_finite() {
            return out.write_str("not finite");
        }
        let rounded = value.abs() + 0.5 / 10_u32.pow(places) as f32;
        write!(out, "{}{}.", if value < 0.0 { "-" } else { "" }, rounded as u32)?;
        let mut rest = rounded;
        (0..places).try_for_each(|_| {
            rest = 10.0 * (rest - (rest as u32) as f32);
            write!(out, "{}", rest as u32)
        })
    }
}
