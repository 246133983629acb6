alias Kernel = LangevinKernel;

fn update(quad: u32) {
    let k = plan.kernel;
    let position = load_weights(quad);
    let slope = load_gradients(quad);
    let drift = drift_of(k, uniform_gains(k, plan.norm), position, slope);
    let moved = moved_by(k, position, slope, drift, normals_of(quad, k.noise_scale));
    store_weights(quad, moved, dither_of(quad) >> Bits(16u));
    count_skipped(quad, can_move(slope));
}
