alias Kernel = AdamWKernel;

fn update(quad: u32) {
    let weights = load_weights(quad);
    let momentum = load_momentum(quad);
    let variance = load_variance(quad);
    let next = adamw_update(plan.kernel, weights, load_gradients(quad), momentum, variance);
    let dither = dither_of(quad);
    store_weights(quad, select(weights, next.weights, next.usable), dither >> Bits(16u));
    store_momentum(quad, select(momentum, next.momentum, next.usable), dither & Bits(0xffffu));
    store_variance(quad, select(variance, next.variance, next.usable), dither & Bits(0xffffu));
    count_skipped(quad, next.usable);
}
