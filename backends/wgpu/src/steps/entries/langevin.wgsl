alias Kernel = LangevinKernel;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let quad = id.x;
    if !inside(quad).x {
        return;
    }
    let k = plan.kernel;
    let position = load_weights(quad);
    let slope = load_gradients(quad);
    let drift = drift_of(k, uniform_gains(k, plan.norm), position, slope);
    let moved = moved_by(k, position, slope, drift, normals_of(quad, k.noise_scale));
    store_weights(quad, moved, dither_of(quad) >> Bits(16u));
    count_skipped(quad, can_move(slope));
}
