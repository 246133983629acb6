alias Kernel = TheoPouLaKernel;

fn update(quad: u32) {
    let weights = load_weights(quad);
    let gradients = load_gradients(quad);
    let momentum = load_momentum(quad);
    let normals = normals_of(quad, plan.kernel.noise_scale);
    let next = theopoula_update(plan.kernel, weights, gradients, momentum, normals);
    let dither = dither_of(quad);
    store_weights(quad, select(weights, next.weights, next.usable), dither >> Bits(16u));
    store_momentum(quad, select(momentum, next.momentum, next.usable), dither & Bits(0xffffu));
    count_skipped(quad, next.usable);
}
