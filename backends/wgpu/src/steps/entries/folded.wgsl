alias Kernel = TheoPouLaKernel;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let quad = id.x;
    if !inside(quad).x {
        return;
    }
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
