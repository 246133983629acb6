alias Kernel = TheoPouLaKernel;

fn update(quad: u32) {
    let weights = load_weights(quad);
    let momentum = load_momentum(quad);
    let next = folded_update(plan.kernel, weights, momentum, normals_of(quad, plan.kernel.noise_scale));
    store_weights(quad, select(weights, next.weights, next.usable), dither_of(quad) >> Bits(16u));
    // It seldom changes, and not writing it back saves a quarter of the bytes.
    if any(next.momentum != momentum) {
        store_momentum(quad, next.momentum, Bits());
    }
    count_skipped(quad, next.usable);
}
