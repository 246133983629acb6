// The core's formulas for SG-TULAc, SG-TULAu and ULA. `SCHEME` says which.

const UNIFORM = 0u;
const COORDINATEWISE = 1u;
const UNTAMED = 2u;

// The core's coordinate-wise kernel, flattened, and then the start of its untamed one.
struct LangevinKernel {
    step_size: f32,
    mu: f32,
    inverse_temperature: f32,
    gradient_scale: f32,
    root_step: f32,
    saturation: f32,
    noise_scale: f32,
    first_untamed_gain: f32,
    second_untamed_gain: f32,
}

// A power of two that keeps the residual of any finite values finite.
fn shrinkage(k: LangevinKernel) -> f32 {
    let largest = bitcast<u32>(max(max(k.gradient_scale, k.mu), 1.0));
    return bitcast<f32>((252u << 23u) - (largest & INFINITY.x));
}

// h − μx, times `shrinkage`.
fn shrunk_residual(k: LangevinKernel, position: Bits, slope: Bits) -> Quad {
    let factors = settled(Quad(k.gradient_scale, k.mu, 0.0, 0.0) * shrinkage(k));
    return settled(operand(slope) * factors.x - operand(position) * factors.y);
}

// What these coordinates add to SG-TULAu's norm. The core sums in f64, which WGSL lacks. So there
// are three sums, of the small, moderate and huge squares, each scaled into range. The fourth number
// counts infinite subgradients.
fn squares_of(k: LangevinKernel, position: Bits, slope: Bits) -> Quad {
    let size = select(Quad(), abs(shrunk_residual(k, position, slope)), is_finite(slope));
    let is_small = size < Quad(0x1p-46f);
    let is_huge = size > Quad(0x1p46f);
    let scale = select(select(Quad(1.0), Quad(0x1p-82f), is_huge), Quad(0x1p82f), is_small);
    let scaled = settled(size * scale);
    let squares = scaled * scaled;
    return Quad(
        dot(squares, Quad(is_small)),
        dot(squares, Quad(!(is_small | is_huge))),
        dot(squares, Quad(is_huge)),
        f32(how_many(magnitude(slope) == INFINITY)),
    );
}

// λ/(1 + √λ ‖r‖) for the shrunk residual, as two factors because their product may underflow. Then
// the drift of an infinite subgradient.
fn uniform_gains(k: LangevinKernel, norm: Quad) -> Quad {
    if norm.w > 0.0 {
        return Quad(0.0, 0.0, k.root_step * inverseSqrt(norm.w), 0.0);
    }
    let is_huge = norm.z > 0.0;
    let lowered = settled(settled(norm * 0x1p-82f) * 0x1p-82f);
    let size = root(Quad(select(norm.y + lowered.x, norm.z + lowered.y, is_huge))).x;
    let half_scale = select(1.0, 0x1p-41f, is_huge);
    let one = shrinkage(k) * select(1.0, 0x1p-82f, is_huge);
    let gains = settled(Quad(k.root_step / (one + k.root_step * size), k.root_step, 0.0, 0.0));
    return settled(gains * half_scale);
}

// The drift times the step size. Only SG-TULAu reads `gains`.
fn drift_of(k: LangevinKernel, gains: Quad, position: Bits, slope: Bits) -> Quad {
    if SCHEME == UNTAMED {
        return settled(operand(slope) * k.first_untamed_gain) * k.second_untamed_gain;
    }
    let residual = shrunk_residual(k, position, slope);
    let pull = operand(position) * (k.step_size * k.mu);
    if SCHEME == UNIFORM {
        let tamed = settled(residual * gains.x) * gains.y;
        return select(with_sign_of(slope, gains.z), tamed, is_finite(slope)) + pull;
    }
    let limit = k.saturation * shrinkage(k);
    let clamped = clamp(residual, Quad(-limit), Quad(limit));
    let value = select(with_sign_of(slope, limit), clamped, is_finite(slope));
    return settled(value / (abs(value) * k.root_step + shrinkage(k))) * k.step_size + pull;
}

fn can_move(slope: Bits) -> Mask {
    return select(is_number(slope), is_finite(slope), SCHEME == UNTAMED);
}

// Drift and noise are summed first, so that the position is rounded once.
fn moved_by(k: LangevinKernel, position: Bits, slope: Bits, drift: Quad, normals: Quad) -> Bits {
    let moved = bitcast<Quad>(position) - settled(drift - normals * k.noise_scale);
    return select(position, saturated(moved, LARGEST), can_move(slope));
}
