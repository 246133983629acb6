// One sum for each workgroup, whose threads take `NORM_ROUNDS` quads each.

alias Kernel = LangevinKernel;

@group(2) @binding(0) var<storage, read_write> sums: array<Quad>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var part = Quad();
    for (var round = 0u; round < NORM_ROUNDS; round++) {
        let quad = (group.x * NORM_ROUNDS + round) * THREADS + thread;
        if inside(quad).x {
            part += squares_of(plan.kernel, load_weights(quad), load_gradients(quad));
        }
    }
    let sum = workgroup_sum(thread, part);
    if thread == 0u {
        sums[piece.first_sum + group.x] = sum;
    }
}
