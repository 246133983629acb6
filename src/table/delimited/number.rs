//! What one cell says.

use crate::table::DecimalMark;

/// What spreadsheets, R, pandas and databases write where there is no value.
const MISSING: [&str; 9] = ["", "NA", "N/A", "n/a", "<NA>", "#N/A", "NULL", "null", "None"];
/// Marks between thousands that no one uses for decimals.
const GROUP_MARKS: [char; 5] = ['\'', '’', ' ', '\u{a0}', '\u{202f}'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub real: f64,
    pub imaginary: Option<f64>,
}

impl Number {
    pub fn is_finite(self) -> bool {
        self.real.is_finite() && self.imaginary.is_none_or(f64::is_finite)
    }
}

impl DecimalMark {
    pub(super) fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    pub(super) fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

pub fn parse(cell: &str, mark: DecimalMark) -> Option<Number> {
    let truth = || ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    match real(cell, mark).or_else(|| truth().map(|truth| truth as f64)) {
        Some(real) => Some(Number { real, imaginary: None }),
        None => complex(cell, mark),
    }
}

/// The cell with a decimal point, and with a decimal comma.
pub fn readings(cell: &str) -> [Option<Number>; 2] {
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| parse(cell, mark))
}

pub fn is_finite(cell: &str) -> bool {
    readings(cell).into_iter().flatten().any(Number::is_finite)
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.contains(&cell) || cell.starts_with('#') && cell.ends_with(['!', '?'])
}

/// Whether the cell can only be data, good or bad, rather than a word.
pub fn is_value(cell: &str) -> bool {
    is_missing(cell) || readings(cell) != [None, None]
}

fn real(text: &str, mark: DecimalMark) -> Option<f64> {
    plain(text, mark).or_else(|| typeset(text, mark))
}

/// The usual case, which needs no allocation.
#[inline]
pub fn plain(text: &str, mark: DecimalMark) -> Option<f64> {
    match mark {
        DecimalMark::Point => text.parse().ok(),
        DecimalMark::Comma => with_decimal_comma(text),
    }
}

fn with_decimal_comma(text: &str) -> Option<f64> {
    let mut buffer = [0; 32];
    let copy = buffer.get_mut(..text.len())?;
    for (to, from) in copy.iter_mut().zip(text.bytes()) {
        *to = match from {
            b'.' => return None,
            b',' => b'.',
            other => other,
        };
    }
    str::from_utf8(copy).ok()?.parse().ok()
}

/// A number with its thousands grouped, or with a typographic minus.
fn typeset(text: &str, mark: DecimalMark) -> Option<f64> {
    let digits = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let sign = if text.starts_with(['-', '−']) { "-" } else { "+" };
    if !digits.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let (whole, fraction) = digits.split_once(mark.character()).unwrap_or((digits, ""));
    let is_group_mark = |c: &char| *c == mark.other().character() || GROUP_MARKS.contains(c);
    let mut whole = whole.to_owned();
    if let Some(group_mark) = whole.chars().find(is_group_mark) {
        let (first, rest) = whole.split_once(group_mark)?;
        let is_group = |group: &str| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit());
        if first.len() > 3 || first.starts_with('0') || !rest.split(group_mark).all(is_group) {
            return None;
        }
        whole.retain(|c| c != group_mark);
    }
    let point = if fraction.is_empty() { "" } else { "." };
    [sign, &whole, point, fraction].concat().parse().ok()
}

fn complex(cell: &str, mark: DecimalMark) -> Option<Number> {
    let bare = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(cell);
    let sum = bare.strip_suffix(['i', 'j'])?;
    let is_operator = |&at: &usize| at > 0 && !sum[..at].ends_with(['e', 'E', '+']);
    let operator = sum.rmatch_indices(['+', '-']).map(|(at, _)| at).find(is_operator);
    let Some(at) = operator else {
        return Some(Number { real: 0.0, imaginary: Some(real(sum, mark)?) });
    };
    let sign = if sum[at..].starts_with('-') { -1.0 } else { 1.0 };
    let imaginary = match sum[at + 1..].trim_start() {
        // Excel writes 1+i.
        "" => 1.0,
        factor => real(factor, mark)?,
    };
    Some(Number { real: real(sum[..at].trim_end(), mark)?, imaginary: Some(sign * imaginary) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_numbers_depend_on_the_mark() {
        for (cell, expected) in [
            ("-1.5e3", [Some(-1500.0), None]),
            ("1,5E-01", [None, Some(0.15)]),
            ("0,1000000000000000000000000000000000000", [None, Some(0.1)]),
            ("1,234", [Some(1234.0), Some(1.234)]),
            ("0,234", [None, Some(0.234)]),
            ("1234.567", [Some(1234.567), None]),
            ("-1.234.567,5", [None, Some(-1234567.5)]),
            ("1'234.5", [Some(1234.5), None]),
            ("1\u{202f}234,5", [None, Some(1234.5)]),
            ("−2", [Some(-2.0); 2]),
            ("TRUE", [Some(1.0); 2]),
            ("False", [Some(0.0); 2]),
        ] {
            assert_eq!(readings(cell).map(|n| n.map(|n| n.real)), expected, "{cell}");
        }
    }

    #[test]
    fn complex_numbers_as_python_matlab_and_excel_write_them() {
        for (cell, real, imaginary) in [
            ("1+2j", 1.0, 2.0),
            ("(-1e-1-2.5e+1j)", -0.1, -25.0),
            ("(1+-2j)", 1.0, -2.0),
            ("1 - 2i", 1.0, -2.0),
            ("3-i", 3.0, -1.0),
            ("-2e-1j", 0.0, -0.2),
        ] {
            let expected = Number { real, imaginary: Some(imaginary) };
            assert_eq!(parse(cell, DecimalMark::Point), Some(expected), "{cell}");
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for cell in ["i", "pi", "(5)", "5%", "$5", "5-", "--5", "1 2", "1.2.3", "2024-01-02"] {
            assert_eq!(readings(cell), [None, None], "{cell}");
        }
    }
}
