alias Kernel = AdamWKernel;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let quad = id.x;
    if !inside(quad).x {
        return;
    }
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
