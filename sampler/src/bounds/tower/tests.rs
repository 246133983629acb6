use std::f64::consts::{LN_2, LN_10};

use super::{ParseTowerError, Tower};

fn tower(text: &str) -> Tower {
    text.parse().unwrap()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-12 * expected.abs(), "{found} is not {expected}");
}

#[test]
fn arithmetic_agrees_with_f64() {
    let values = [0.0, 1e-100, 0.3, 1.0, 7.5, 1e100];
    for (x, y) in values.into_iter().flat_map(|x| values.map(|y| (x, y))) {
        assert_close((Tower::from(x) + y).to_f64(), x + y);
        assert_close((x * Tower::from(y)).to_f64(), x * y);
        assert_close((x / Tower::from(y + 2.0)).to_f64(), x / (y + 2.0));
        assert_close(Tower::from(x).powf(2.5).to_f64(), x.powf(2.5));
        assert_eq!(Tower::from(x).partial_cmp(&y.into()), x.partial_cmp(&y));
    }
}

#[test]
fn a_logarithm_gains_and_loses_an_exponential_at_1e300() {
    let below = Tower::from_ln(6e299);
    assert_eq!(below.ln().to_string(), "6e299");
    for above in [below * below, below.powf(2.0), tower("1.2e300").exp()] {
        assert!(above.ln().to_string().starts_with("exp(690.9578494"), "{above:?}");
        assert!((1.0 / above).ln().to_string().starts_with("-exp(690.9578494"));
        assert_close((above / below).ln().to_f64(), 6e299);
        assert_close(above.sqrt().ln().to_f64(), 6e299);
    }
    assert_close(below.powf(1e20).positive_ln().ln().to_f64(), 6e299_f64.ln() + 20.0 * LN_10);
}

#[test]
fn tall_towers_keep_their_order_and_absorb_lower_ones() {
    let high = Tower::from_ln(800.0).exp();
    let higher = high.exp();
    assert_eq!(higher.ln().to_string(), "exp(exp(800.0))");
    let rising =
        [0.0.into(), 1.0 / higher, 1.0 / high, 1.0.into(), high, higher, f64::INFINITY.into()];
    assert!(rising.is_sorted_by(|low, high| low < high));
    assert_eq!([higher + high, higher * high, higher / high, higher.powf(4.0)], [higher; 4]);
    assert_close(high.squared().positive_ln().ln().to_f64(), 800.0 + LN_2);
    assert_eq!((1.0 / high).exp(), 1.0.into());
    assert!((higher * 0.0).is_zero());
    assert!((higher + -1.0).to_f64().is_nan() && (higher * f64::NAN).to_f64().is_nan());
}

#[test]
fn rounding_up_ignores_rounding_error() {
    for whole in (0..2000).map(f64::from) {
        assert_eq!(Tower::from(whole).ceil(), whole.into());
        assert_eq!(Tower::from(whole + 0.01).ceil(), (whole + 1.0).into());
    }
}

#[test]
fn decimals_of_any_size_are_read() {
    let long = format!("25{}.0", "0".repeat(399));
    for text in ["2.5e400", "+0.025E+402", ".25e401", &long] {
        assert_close(tower(text).ln().to_f64(), 2.5_f64.ln() + 400.0 * LN_10);
    }
    assert_close(tower("3e-323").ln().to_f64(), 3_f64.ln() - 323.0 * LN_10);
    assert!(tower("0").is_zero() && tower("0.00e999").is_zero());
    let endless = format!("1e{}", "9".repeat(400));
    for text in ["", ".", "-1", "-1e-400", "++1", "nan", "inf", "1e", "1e4.5", "1 ", &endless] {
        assert_eq!(text.parse::<Tower>(), Err(ParseTowerError), "{text}");
    }
}

#[test]
fn every_size_is_shown_readably() {
    for text in ["0", "0.001", "0.25", "1", "45.97", "1000", "1e-4", "3.1e12", "7.25e-4000"] {
        assert_eq!(tower(text).to_string(), text);
    }
    assert_eq!(tower("9999.9").to_string(), "1e4");
    let large = tower("1e42000000");
    assert_eq!(large.to_string(), "10^(4.2e7)");
    assert_eq!((1.0 / large.exp()).to_string(), "10^(-10^(4.2e7))");
}
