// Four values at a time. A WGSL compiler may assume that no NaN or infinity occurs, and may reorder
// arithmetic, so values that may be either travel as bits, and are tested as bits.

alias Quad = vec4<f32>;
alias Bits = vec4<u32>;
alias Mask = vec4<bool>;

const LANES = Bits(0u, 1u, 2u, 3u);
const SIGN = Bits(0x80000000u);
const INFINITY = Bits(0x7f800000u);
const LARGEST = Bits(0x7f7fffffu);
const LEAST_NORMAL = 0x1p-126f;

fn magnitude(bits: Bits) -> Bits {
    return bits & ~SIGN;
}

fn is_finite(bits: Bits) -> Mask {
    return magnitude(bits) < INFINITY;
}

fn is_number(bits: Bits) -> Mask {
    return magnitude(bits) <= INFINITY;
}

// The values, with zero for those that are subnormal or not finite.
fn operand(bits: Bits) -> Quad {
    let is_normal = is_finite(bits) & ((bits & INFINITY) != Bits());
    return bitcast<Quad>(select(Bits(), bits, is_normal));
}

fn with_sign_of(bits: Bits, size: f32) -> Quad {
    return bitcast<Quad>((bits & SIGN) | Bits(bitcast<u32>(size)));
}

// The compiler cannot know that `plan.zero` is zero. So it can neither move arithmetic across this,
// nor conclude that the result is finite.
fn settled_bits(values: Quad) -> Bits {
    return bitcast<Bits>(values) ^ Bits(plan.zero);
}

fn settled(values: Quad) -> Quad {
    return bitcast<Quad>(settled_bits(values));
}

// Clamps values that may have overflowed.
fn saturated(values: Quad, limit: Bits) -> Bits {
    let bits = settled_bits(values);
    return (bits & SIGN) | min(magnitude(bits), limit);
}

// WGSL defines `sqrt` by `inverseSqrt`, and so leaves it open at zero.
fn root(values: Quad) -> Quad {
    return select(sqrt(max(values, Quad(LEAST_NORMAL))), Quad(), values < Quad(LEAST_NORMAL));
}

fn how_many(mask: Mask) -> u32 {
    return dot(Bits(mask), Bits(1u));
}
