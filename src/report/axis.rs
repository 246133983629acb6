//! An axis that stays readable for any values. The one in plotters overflows on huge ranges, and
//! gives the ticks of a narrow range the same label.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// Values closer than this, for their size, differ by little more than rounding.
const NARROWEST_RELATIVE: f64 = 1e-13;
/// Below this, steps between ticks would be subnormal.
const NARROWEST: f64 = 1e-300;
/// A longer one could be rounded up to infinity.
const LONGEST_STEP: f64 = 1e308;

/// A finite range that is never a single point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    /// Covers the finite ones among `values`.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let (low, high) = finite
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        if low > high {
            Self { low: 0.0, high: 1.0 }
        } else if high - low > (NARROWEST_RELATIVE * high.abs()).max(NARROWEST) {
            Self { low, high }
        } else {
            let room = 0.1 * high.abs();
            Self { low, high }.widened(if room > NARROWEST { room } else { 1.0 })
        }
    }

    /// With `share` of its length added at each end.
    pub fn padded(self, share: f64) -> Self {
        self.widened(2.0 * share * self.half())
    }

    /// 0 at the low end and 1 at the high end.
    pub fn share(self, value: f64) -> f64 {
        (value / 2.0 - self.low / 2.0) / self.half()
    }

    pub fn at(self, share: f64) -> f64 {
        self.low * (1.0 - share) + self.high * share
    }

    /// `value` to about a thousandth of the span.
    pub fn label(self, value: f64) -> String {
        self.label_to(value, self.half().log10().floor() as i32 - 2)
    }

    /// `value` down to the digit worth 10 to the power `last`.
    fn label_to(self, value: f64, last: i32) -> String {
        let power = |value: f64| value.abs().log10().floor() as i32;
        if value == 0.0 {
            "0".into()
        } else if (-4..7).contains(&power(self.low.abs().max(self.high.abs()))) {
            format!("{value:.*}", (-last).max(0) as usize)
        } else {
            format!("{value:.*e}", (power(value) - last).max(0) as usize)
        }
    }

    fn widened(self, room: f64) -> Self {
        Self { low: (self.low - room).max(f64::MIN), high: (self.high + room).min(f64::MAX) }
    }

    /// The whole length can overflow.
    fn half(self) -> f64 {
        self.high / 2.0 - self.low / 2.0
    }
}

#[derive(Clone)]
pub struct Axis {
    span: Span,
    ticks: Vec<f64>,
    /// The power of ten of the last digit in which ticks differ.
    last_digit: i32,
}

impl Axis {
    /// Round ticks that cut `span` into at most `parts`, and are at least `least_step` apart.
    pub fn new(span: Span, parts: u32, least_step: f64) -> Self {
        let wanted = (span.half() / f64::from(parts) * 2.0).clamp(least_step, LONGEST_STEP);
        let power = wanted.log10().floor() as i32;
        let (step, last_digit) = [(1.0, power), (2.0, power), (5.0, power), (1.0, power + 1)]
            .map(|(digit, power)| (digit * 10_f64.powf(power.into()), power))
            .into_iter()
            .find(|&(step, _)| step >= wanted)
            .unwrap_or((wanted, power));
        let multiples = (span.low / step).ceil() as i64..=(span.high / step).floor() as i64;
        Self { span, ticks: multiples.map(|multiple| multiple as f64 * step).collect(), last_digit }
    }

    /// In characters.
    pub fn longest_label(&self) -> u32 {
        self.ticks.iter().map(|tick| self.format_ext(tick).len() as u32).max().unwrap_or(0)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.span.share(value).clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.span.low..self.span.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, &tick: &f64) -> String {
        self.span.label_to(tick, self.last_digit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_differ_for_any_values() {
        for (values, expected) in [
            (&[-0.3, 1.1][..], "0 0.5 1.0"),
            (&[0.0, 1e6], "0 500000 1000000"),
            (&[1000.000099, 1000.000201], "1000.00010 1000.00015 1000.00020"),
            (&[-1.2e300, 1.2e300], "-1e300 0 1e300"),
            (&[f64::MIN, f64::MAX], "-1e308 0 1e308"),
            (&[0.9e-9, 2.1e-9], "1.0e-9 1.5e-9 2.0e-9"),
            (&[7.0, 7.0, f64::INFINITY], "6.5 7.0 7.5"),
            (&[0.0, 5e-324], "-1.0 -0.5 0 0.5 1.0"),
            (&[f64::NAN], "0 0.5 1.0"),
        ] {
            let axis = Axis::new(Span::of(values.iter().copied()), 4, 0.0);
            let labels: Vec<_> = axis.ticks.iter().map(|tick| axis.format_ext(tick)).collect();
            assert_eq!(labels.join(" "), expected, "{values:?}");
        }
    }
}
