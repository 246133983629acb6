//! Shortcuts for `f32` arithmetic on chips without an FPU.
//!
//! The compiler's routines give every case its due, and are slow for it. These handle only normal
//! operands with a normal result, and leave the rest to them. The bits are always the same.

#![expect(clippy::unnecessary_lazy_evaluations, reason = "here an operator is a slow call")]

use crate::Words;

/// Whether the target does floating-point arithmetic by library calls.
pub(crate) const SOFT_FLOAT: bool = cfg!(any(
    all(target_arch = "arm", target_abi = "eabi"),
    all(target_arch = "riscv32", not(target_feature = "f"))
));

/// Whether it has instructions for division and 64-bit products, which a Cortex-M0 lacks.
const WIDE_INTEGERS: bool = !cfg!(target_arch = "arm");

const SIGN: u32 = 1 << 31;
const BIAS: u32 = 127;

/// The exponent's field, if it is that of a normal value.
#[inline(always)]
fn exponent(bits: u32) -> Option<u32> {
    let field = bits << 1 >> 24;
    (1..255).contains(&field).then_some(field)
}

/// The significand, with its leading one in the top bit.
#[inline(always)]
fn significand(bits: u32) -> u32 {
    bits << 8 | SIGN
}

/// `digits · 2^(exponent − BIAS − 31)`, rounded to even, with the top bit of `sign`. A nonzero
/// remainder below `digits` must be marked in its lowest bit.
#[inline(always)]
fn pack(sign: u32, mut exponent: u32, mut digits: u32) -> Option<f32> {
    if digits == 0 {
        return None;
    }
    // These chips cannot count leading zeros, and there are usually few.
    while digits < SIGN {
        (digits, exponent) = (digits << 1, exponent.wrapping_sub(1));
    }
    let kept = digits >> 8;
    let carry = ((digits & 0xFF) + 0x7F + (kept & 1)) >> 8;
    // The leading one adds itself to the exponent's field.
    let field = exponent.wrapping_sub(1);
    (field < 254).then(|| f32::from_bits(sign & SIGN | ((field << 23) + kept + carry)))
}

/// `left · right`.
#[inline(never)]
pub(crate) fn product(left: f32, right: f32) -> f32 {
    let (a, b) = (left.to_bits(), right.to_bits());
    let shortcut = || {
        let exponent = (exponent(a)? + exponent(b)?).wrapping_sub(BIAS - 1);
        let (x, y) = (significand(a), significand(b));
        let digits = if WIDE_INTEGERS { wide_product(x, y) } else { narrow_product(x, y) };
        pack(a ^ b, exponent, digits)
    };
    shortcut().unwrap_or_else(|| left * right)
}

/// The upper half of two significands' product, with a remainder marked.
#[inline(always)]
fn wide_product(x: u32, y: u32) -> u32 {
    let [high, low] = x.wide_product(y);
    high | u32::from(low != 0)
}

/// The same from 32-bit products. The exact low bits correct a rough top.
#[inline(always)]
fn narrow_product(x: u32, y: u32) -> u32 {
    let (x, y) = (x >> 8, y >> 8);
    let (low, rough) = (x.wrapping_mul(y), (x >> 8) * (y >> 8) + (((x >> 8) * (y & 0xFF)) >> 8));
    (rough + ((low >> 16).wrapping_sub(rough) & 0xFFFF)) | u32::from(low << 16 != 0)
}

/// `left + right`.
#[inline(never)]
pub(crate) fn sum(left: f32, right: f32) -> f32 {
    let (a, b) = (left.to_bits(), right.to_bits());
    let (large, small) = if a << 1 < b << 1 { (b, a) } else { (a, b) };
    let shortcut = || {
        let exponent_of_large = exponent(large)?;
        let shift = (exponent_of_large - exponent(small)?).min(30) + 1;
        let (x, y) = (significand(large) >> 1, significand(small));
        let y = y >> shift | u32::from(y << (32 - shift) != 0);
        pack(large, exponent_of_large + 1, if a ^ b < SIGN { x + y } else { x - y })
    };
    shortcut().unwrap_or_else(|| left + right)
}

/// `left / right`.
#[inline(never)]
pub(crate) fn quotient(left: f32, right: f32) -> f32 {
    let (a, b) = (left.to_bits(), right.to_bits());
    let shortcut = || {
        let exponent = (exponent(a)? + BIAS).wrapping_sub(exponent(b)?);
        let (mut rest, divisor, mut digits) = (significand(a) >> 8, significand(b) >> 8, 0);
        for bits in [8, 8, 8, 7] {
            (digits, rest) =
                ((digits << bits) + (rest << bits) / divisor, (rest << bits) % divisor);
        }
        pack(a ^ b, exponent, digits | u32::from(rest != 0))
    };
    WIDE_INTEGERS.then(shortcut).flatten().unwrap_or_else(|| left / right)
}

/// `value / 2^fraction_bits`, for fewer than 32 of those.
#[inline(always)]
pub(crate) fn from_fixed_point(value: i32, fraction_bits: u32) -> f32 {
    pack(value.cast_unsigned(), BIAS + 31 - fraction_bits, value.unsigned_abs()).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use rand_core::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro128PlusPlus;

    use super::*;

    /// Any exponent, and often a run of equal low bits, which is what makes ties and carries.
    fn awkward(words: &mut impl Rng) -> u32 {
        let (bits, choice) = (words.next_u32(), words.next_u32());
        let low = (1 << (choice % 24)) - 1;
        [bits, bits | low, bits & !low, bits & !low | 1][(choice >> 30) as usize]
    }

    #[test]
    fn the_shortcuts_give_the_hardwares_bits() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        let words = &mut Xoshiro128PlusPlus::seed_from_u64(0);
        for _ in 0..10_000_000 {
            let (bits, offset) = (awkward(words), awkward(words));
            let near = (bits ^ offset << 31).wrapping_add(offset >> (words.next_u32() % 32));
            for [a, b] in [[bits, offset], [bits, near]].map(|pair| pair.map(f32::from_bits)) {
                assert!(same(product(a, b), a * b) && same(sum(a, b), a + b), "{a:e} {b:e}");
                assert!(same(quotient(a, b), a / b), "{a:e} {b:e}");
            }
            let (x, y) = (significand(bits), significand(offset));
            assert_eq!(narrow_product(x, y), wide_product(x, y));
            let fixed = bits.cast_signed() >> (offset % 32);
            assert!(same(from_fixed_point(fixed, 28), fixed as f32 / (1 << 28) as f32), "{fixed}");
        }
    }
}
