// The core's formulas for SG-TheoPouLA and AdamW. The structs are its kernels, flattened.

struct TheoPouLaKernel {
    root_step: f32,
    saturation: f32,
    threshold: f32,
    map_gain: f32,
    lift: f32,
    decay: f32,
    noise_scale: f32,
    // In a folded step, the share of the momentum that is left for the next.
    keep: f32,
    gain: f32,
}

struct AdamWKernel {
    decay: f32,
    scale: f32,
    momentum_keep: f32,
    momentum_gain: f32,
    variance_keep: f32,
    variance_gain: f32,
    corrected_step: f32,
    corrected_epsilon: f32,
}

// What a step writes where `usable` holds.
struct Updated {
    weights: Bits,
    momentum: Bits,
    variance: Bits,
    usable: Mask,
}

fn descend(k: TheoPouLaKernel, weights: Bits, momentum: Bits, normals: Quad) -> Bits {
    let value = clamp(operand(momentum), Quad(-k.saturation), Quad(k.saturation));
    let size = abs(value);
    // The quotient is at most 1, so nothing after it overflows.
    let quotient = settled(value / ((size + k.threshold) * (size * k.root_step + 1.0)));
    let descent = quotient * (size * k.map_gain + k.lift) + operand(weights) * k.decay;
    return bitcast<Bits>(bitcast<Quad>(weights) - settled(descent - normals * k.noise_scale));
}

fn theopoula_update(
    k: TheoPouLaKernel, weights: Bits, gradients: Bits, momentum: Bits, normals: Quad,
) -> Updated {
    let share = settled_bits(operand(gradients) * k.gain);
    let average = settled_bits(operand(momentum) * k.keep + operand(share));
    let usable = is_finite(gradients) & is_finite(momentum) & is_finite(share) & is_finite(average);
    return Updated(descend(k, weights, average, normals), average, Bits(), usable);
}

// The momentum is to be written everywhere: it is zero where it was not finite.
fn folded_update(k: TheoPouLaKernel, weights: Bits, momentum: Bits, normals: Quad) -> Updated {
    let left = bitcast<Bits>(operand(settled_bits(operand(momentum) * k.keep)));
    return Updated(descend(k, weights, momentum, normals), left, Bits(), is_finite(momentum));
}

fn adamw_update(
    k: AdamWKernel, weights: Bits, gradients: Bits, momentum: Bits, variance: Bits,
) -> Updated {
    const TWO_TO_THE_63 = Bits(0x5f000000u);
    let clipped = bitcast<Quad>(saturated(operand(gradients) * k.scale, TWO_TO_THE_63));
    let mean = operand(momentum) * k.momentum_keep + clipped * k.momentum_gain;
    let square = operand(settled_bits(clipped * clipped));
    let spread = operand(variance) * k.variance_keep + square * k.variance_gain;
    let descent = settled(mean * k.corrected_step) / (root(spread) + k.corrected_epsilon);
    let moved = bitcast<Quad>(weights) - settled(operand(weights) * k.decay + descent);
    return Updated(
        saturated(moved, LARGEST), bitcast<Bits>(mean), bitcast<Bits>(spread), is_finite(gradients),
    );
}
