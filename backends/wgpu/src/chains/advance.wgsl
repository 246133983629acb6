// Langevin steps, and each chain's running moments of its draws.

// Welford's update.
fn tally(term: u32, quad: u32, chain: u32, value: Quad, draws: u32) {
    let is_first = draws == 1u;
    let mean = select(state[cell(term, quad, chain)], value, is_first);
    let squares = select(state[cell(term + 1u, quad, chain)], Quad(), is_first);
    let distance = settled(value - mean);
    let next_mean = settled(mean + distance / f32(draws));
    state[cell(term, quad, chain)] = next_mean;
    state[cell(term + 1u, quad, chain)] = squares + settled(distance * settled(value - next_mean));
}

@compute @workgroup_size(CHAINS_PER_GROUP)
fn advance(@builtin(global_invocation_id) id: vec3<u32>) {
    let chain = id.x;
    if chain >= plan.chains {
        return;
    }
    let k = plan.kernel;
    // λ as it would be with a reach of 1.
    let step_size = k.step_size * k.gradient_scale;
    var y = load_chain(chain);
    var wait = plan.wait;
    var draws = plan.draws;
    var is_defined = true;
    for (var number = 0u; number < plan.steps; number++) {
        var slopes = whitened_slopes(&y);
        var gains = Quad();
        if SCHEME == UNIFORM {
            var norm = Quad();
            for (var quad = 0u; quad < QUADS; quad++) {
                norm += squares_of(k, bitcast<Bits>(y[quad]), slopes[quad]);
            }
            gains = uniform_gains(k, norm);
        }
        if wait == 0u {
            wait = plan.thin;
            draws++;
            var quantities = whitened_quantities(&y);
            for (var quad = 0u; quad < QUADS; quad++) {
                let h = bitcast<Quad>(slopes[quad]);
                let f = drift_of(k, gains, bitcast<Bits>(y[quad]), slopes[quad]) / step_size;
                tally(QUANTITY_TERM, quad, chain, quantities[quad], draws);
                tally(POSITION_TERM, quad, chain, y[quad], draws);
                tally(SLOPE_TERM, quad, chain, h, draws);
                tally(REMAINDER_TERM, quad, chain, h - f, draws);
                tally(PRODUCT_TERM, quad, chain, y[quad] * (h - f) + 0.5 * step_size * f * f, draws);
            }
        }
        wait--;
        let key = keys[number];
        for (var quad = 0u; quad < QUADS; quad++) {
            let position = bitcast<Bits>(y[quad]);
            let drift = drift_of(k, gains, position, slopes[quad]);
            let normals = block_normals(key, vec2(chain * QUADS + quad, 0u));
            let moved = moved_by(k, position, slopes[quad], drift, normals);
            y[quad] = bitcast<Quad>(select(Bits(), moved, exists(quad)));
            is_defined &= all(can_move(slopes[quad]));
        }
    }
    store_row(POSITION, chain, &y);
    if !is_defined {
        atomicAdd(&status.undefined, 1u);
    }
    finish();
}
