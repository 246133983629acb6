//! Marsaglia and Tsang's ziggurat, in integers. 97% of draws take one word and one multiplication.
//!
//! Layers of equal area cover the curve `exp(−x²/2)`. A uniform point of a random layer is a draw
//! if it lies under the curve, which it does for sure if the layer above reaches as far out. The
//! lowest layer includes an exponential that covers the tail, so every rejection starts afresh.

use rand_core::Rng;

use super::normal::{TWO_TO_THE_31, minus_two_log, scaled_uniform};
use crate::soft_float::{self, SOFT_FLOAT};

const LAYERS: usize = 128;
/// Where the tail begins. With this value the top layer ends at the curve's peak.
const TAIL: f64 = 3.444_286_476_761_284;
/// The curve's height there.
const TAIL_HEIGHT: f64 = 0.002_654_352_145_654_669;
/// A try fails with a chance of 1.2%, so all fail once in 10¹⁵ draws. The last point is then taken
/// as it is, which bounds the time even if the generator is broken.
const TRIES: u32 = 8;
/// Of positions. Widths have one more, which multiplying by a signed word takes off.
const FRACTION_BITS: u32 = 28;

/// From the lowest layer up, and then the peak.
struct Layers {
    half_widths: [i32; LAYERS + 1],
    /// The heights of the lower edges, times 2³¹.
    floors: [f32; LAYERS + 1],
}

static TABLE: Layers = Layers::new();

impl Layers {
    #[expect(clippy::indexing_slicing, reason = "it runs at compile time")]
    const fn new() -> Self {
        let unit = (2 << FRACTION_BITS) as f64;
        let mut table = Self { half_widths: [0; LAYERS + 1], floors: [TWO_TO_THE_31; LAYERS + 1] };
        let lowest_width = TAIL + 1.0 / TAIL;
        (table.half_widths[0], table.floors[0]) = ((lowest_width * unit) as i32, 0.0);
        let (mut layer, mut width, mut floor) = (1, TAIL, TAIL_HEIGHT);
        while layer < LAYERS {
            table.half_widths[layer] = (width * unit) as i32;
            table.floors[layer] = floor as f32 * TWO_TO_THE_31;
            let ceiling = floor + lowest_width * TAIL_HEIGHT / width;
            width = root(width * width - 2.0 * logarithm(ceiling / floor));
            (layer, floor) = (layer + 1, ceiling);
        }
        table
    }
}

/// `ln` of a value from 1 to 3, as twice an inverse hyperbolic tangent.
const fn logarithm(value: f64) -> f64 {
    let tangent = (value - 1.0) / (value + 1.0);
    let (mut sum, mut power, mut order) = (0.0, tangent, 1.0);
    while power > f64::EPSILON {
        (sum, power, order) = (sum + power / order, power * tangent * tangent, order + 2.0);
    }
    2.0 * sum
}

/// The square root of a value from 0.01 to 100, by Newton's method.
const fn root(value: f64) -> f64 {
    let (mut guess, mut rounds) = (1.0, 0);
    while rounds < 10 {
        (guess, rounds) = (0.5 * (guess + value / guess), rounds + 1);
    }
    guess
}

/// A standard normal draw.
#[inline(always)]
pub(super) fn normal(generator: &mut impl Rng) -> f32 {
    let word = generator.next_u32();
    match place(word) {
        (position, true) => position,
        _ => resolve(word, generator),
    }
}

/// The word's lowest bits. They move the position by no more than `f32` rounding does.
#[inline(always)]
fn layer_of(word: u32) -> usize {
    word as usize % LAYERS
}

/// A layer's entry and the next.
#[inline(always)]
fn pair<T: Copy + Default>(column: &[T; LAYERS + 1], layer: usize) -> [T; 2] {
    column.get(layer..).and_then(<[T]>::first_chunk).copied().unwrap_or_default()
}

/// The position that a word picks in its layer, and whether the layer above covers that.
#[inline(always)]
fn place(word: u32) -> (f32, bool) {
    let [half_width, above] = pair(&TABLE.half_widths, layer_of(word));
    let fixed = ((i64::from(word.cast_signed()) * i64::from(half_width)) >> 32) as i32;
    let is_covered = fixed.wrapping_add(above >> 1).cast_unsigned() < above.cast_unsigned();
    let position = if SOFT_FLOAT {
        soft_float::from_fixed_point(fixed, FRACTION_BITS)
    } else {
        fixed as f32 / (1 << FRACTION_BITS) as f32
    };
    (position, is_covered)
}

/// Finishes a draw whose first word fell near the curve, or in the tail.
#[cold]
#[inline(never)]
fn resolve(mut word: u32, generator: &mut impl Rng) -> f32 {
    let mut tries = 1;
    loop {
        let (mut position, is_covered) = place(word);
        if is_covered {
            return position;
        }
        let mut height = scaled_uniform(generator.next_u32());
        let mut distance = position;
        if layer_of(word) == 0 {
            distance = minus_two_log::<u32>(height) * (0.5 / TAIL) as f32;
            position = (TAIL as f32 + distance).copysign(position);
            height = scaled_uniform(generator.next_u32());
        } else {
            let [floor, ceiling] = pair(&TABLE.floors, layer_of(word));
            height = floor + (ceiling - floor) * (height / TWO_TO_THE_31);
        }
        if distance * distance < minus_two_log::<u32>(height) || tries == TRIES {
            return position;
        }
        (word, tries) = (generator.next_u32(), tries + 1);
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn layers_have_equal_areas_and_corners_on_the_curve() {
        let width = |layer: usize| f64::from(TABLE.half_widths[layer]) / f64::from(1 << 29);
        let floor = |layer: usize| f64::from(TABLE.floors[layer] / TWO_TO_THE_31);
        let area = libm::exp(-0.5 * TAIL * TAIL) * (TAIL + 1.0 / TAIL);
        for layer in 0..LAYERS {
            let curve = libm::exp(-0.5 * width(layer + 1) * width(layer + 1));
            assert!((floor(layer + 1) / curve - 1.0).abs() < 1e-7, "{layer}");
            let own_area = width(layer) * (floor(layer + 1) - floor(layer));
            assert!((own_area / area - 1.0).abs() < 1e-5, "{layer}");
        }
    }

    struct Stuck {
        word: u32,
        calls: u32,
    }

    impl rand_core::TryRng for Stuck {
        type Error = !;

        fn try_next_u32(&mut self) -> Result<u32, !> {
            self.calls += 1;
            Ok(self.word)
        }

        fn try_next_u64(&mut self) -> Result<u64, !> {
            rand_core::utils::next_u64_via_u32(self)
        }

        fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), !> {
            rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
        }
    }

    #[test]
    fn a_stuck_generator_gives_a_finite_draw_in_bounded_time() {
        let calls = (0..=u32::MAX).step_by(9973).chain([1 << 31, u32::MAX]).map(|word| {
            let mut generator = Stuck { word, calls: 0 };
            assert!(normal(&mut generator).abs() < 10.0, "{word}");
            generator.calls
        });
        assert!((2 * TRIES..=3 * TRIES).contains(&calls.max().unwrap()));
    }
}
