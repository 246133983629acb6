// A workgroup pools one quad of one term over all chains.

// The mean over the chains of a row, or of its squared distance from `centre`.
fn mean_over_chains(row: u32, quad: u32, thread: u32, centre: Quad, is_squared: bool) -> Quad {
    var part = CarefulSum();
    for (var chain = thread; chain < plan.chains; chain += THREADS) {
        let distance = settled(state[cell(row, quad, chain)] - centre);
        part = add_carefully(part, select(distance, distance * distance, is_squared));
    }
    return workgroup_sum(thread, part.sum) / f32(plan.chains);
}

@compute @workgroup_size(THREADS)
fn pool(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let row = QUANTITY_TERM + 2u * group.y;
    let mean = mean_over_chains(row, group.x, thread, Quad(), false);
    let between = mean_over_chains(row, group.x, thread, mean, true);
    let squares = mean_over_chains(row + 1u, group.x, thread, Quad(), false);
    if thread == 0u {
        let at = 3u * (group.y * QUADS + group.x);
        pooled[at] = mean;
        pooled[at + 1u] = between;
        pooled[at + 2u] = squares;
    }
}
