//! The Box-Muller transform in `f32` polynomials, so that it vectorises and needs no libm.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_4, LN_2};

use crate::{Bits, Lanes};

pub(super) const TWO_TO_THE_31: f32 = 2_147_483_648.0;

/// Taylor polynomials in the squared angle, good to `f32` rounding up to π/4.
const SINE_OVER_ANGLE: [f32; 5] = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
const COSINE: [f32; 5] = [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0];

/// Two independent standard normal draws from two uniform words.
#[inline(always)]
pub fn normal_pair<B: Bits>(radius_word: B, angle_word: B) -> [B::Float; 2] {
    let radius = minus_two_log::<B>(scaled_uniform(radius_word)).sqrt();

    // An angle within π/4 of zero needs no range reduction. The word's two lowest bits then pick
    // one of the four quarters of the circle.
    let angle = angle_word.signed_to_float().times(FRAC_PI_4 / TWO_TO_THE_31);
    let square = angle * angle;
    let (sine, cosine) = (angle * square.polynomial(SINE_OVER_ANGLE), square.polynomial(COSINE));
    let radius = (B::of_float(radius) ^ angle_word.shift_left(31)).as_float();
    let upright = angle_word.and(2).is_zero();
    [radius * Lanes::select(upright, cosine, sine), radius * Lanes::select(upright, sine, cosine)]
}

/// Uniform in (0, 2³¹].
#[inline(always)]
pub(super) fn scaled_uniform<B: Bits>(word: B) -> B::Float {
    // The conversion is signed because x86 has no unsigned one before AVX-512.
    word.shift_right(1).signed_to_float().plus(0.5)
}

/// `−2 ln(scaled / 2³¹)` for `scaled` in (0, 2³¹].
#[inline(always)]
pub(super) fn minus_two_log<B: Bits>(scaled: B::Float) -> B::Float {
    // Splits off a power of two so that the rest lies in [√½, √2).
    let root_half = FRAC_1_SQRT_2.to_bits();
    let shifted = B::of_float(scaled).plus(1.0_f32.to_bits() - root_half);
    let exponent = shifted.shift_right(23).plus((127_u32 + 31).wrapping_neg()).signed_to_float();
    let rest = shifted.and((1 << 23) - 1).plus(root_half).as_float();
    // ln(rest) = 2 atanh(t), and |t| < 0.172 makes four terms enough.
    let t = rest.plus(-1.0) / rest.plus(1.0);
    let series = (t * t).polynomial([-4.0, -4.0 / 3.0, -4.0 / 5.0, -4.0 / 7.0]);
    t.multiply_add(series, exponent.times(-2.0 * LN_2))
}
