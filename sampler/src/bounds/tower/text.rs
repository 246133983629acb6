//! Towers to and from decimal text.

use std::f64::consts::LN_10;
use std::fmt;
use std::str::FromStr;

use super::Tower;

/// Beyond this a decimal exponent is easier to read rounded, as 10^(4.2e7).
const LARGEST_EXACT_EXPONENT: f64 = 1e6;

/// The text is not a non-negative decimal number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a number that is at least 0, such as 0.25 or 1e400")]
pub struct ParseTowerError;

/// Reads what `f64` reads, of any size, except for a minus sign, infinity and NaN.
impl FromStr for Tower {
    type Err = ParseTowerError;

    fn from_str(text: &str) -> Result<Self, ParseTowerError> {
        let text = text.trim_prefix('+');
        if !text.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return Err(ParseTowerError);
        }
        let read = |text: &str| text.parse::<f64>().map_err(|_| ParseTowerError);
        let value = read(text)?;
        if value.is_normal() {
            return Ok(value.into());
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{fraction}");
        let digits = digits.trim_start_matches('0');
        let exponent = read(exponent)? + digits.len() as f64 - fraction.len() as f64;
        if !exponent.is_finite() {
            return Err(ParseTowerError);
        }
        Ok(read(&format!("0.{digits}"))? * Self::from(10.0).powf(exponent))
    }
}

/// Four significant digits, as in 0.25, 3.1e12, 10^(4.2e7) or 10^(-10^(4.2e7)).
impl fmt::Display for Tower {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let log10 = self.0.to_f64() / LN_10;
        let text = if !self.0.is_finite() {
            self.to_f64().to_string()
        } else if log10.abs() < LARGEST_EXACT_EXPONENT {
            decimal(log10)
        } else {
            let sign = if log10 < 0.0 { "-" } else { "" };
            format!("10^({sign}{})", Self(self.0.ln_abs()) / LN_10)
        };
        formatter.pad(&text)
    }
}

fn decimal(log10: f64) -> String {
    let mut exponent = log10.floor() as i32;
    let mut thousandths = 10_f64.powf(log10 - log10.floor() + 3.0).round();
    if thousandths >= 1e4 {
        (thousandths, exponent) = (1e3, exponent + 1);
    }
    if (-3..=3).contains(&exponent) {
        (thousandths / 10_f64.powi(3 - exponent)).to_string()
    } else {
        format!("{}e{exponent}", thousandths / 1e3)
    }
}
