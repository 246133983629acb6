// The core's `approach`, with its constants, for a target without values. No move can be refused,
// so each coordinate always strides against the sign of its subgradient.

// It borrows rows of the moments. The quantities and the strides' logarithms are left for pooling.
const STRIDES = REMAINDER_TERM;
const LAST_SLOPES = SLOPE_TERM;
const LOG_STRIDES = PRODUCT_TERM;

@compute @workgroup_size(CHAINS_PER_GROUP)
fn approach(@builtin(global_invocation_id) id: vec3<u32>) {
    let chain = id.x;
    if chain >= plan.chains {
        return;
    }
    var y = load_chain(chain);
    var is_restless = false;
    for (var number = 0u; number < plan.steps; number++) {
        var slopes = whitened_slopes(&y);
        is_restless = false;
        for (var quad = 0u; quad < QUADS; quad++) {
            let last = state[cell(STRIDES, quad, chain)];
            // Where the subgradient is NaN, the way back is downhill.
            let known = select(bitcast<Bits>(sign(last) * 1e18), slopes[quad], is_number(slopes[quad]));
            let h = bitcast<Quad>(saturated(bitcast<Quad>(known), Bits(0x5d000000u)));
            let change = abs(h - state[cell(LAST_SLOPES, quad, chain)]) * abs(last);
            let turned = select(Quad(SHRINKAGE), Quad(1.0), change <= Quad(THERMAL_CHANGE));
            var size = abs(last) * select(turned, Quad(GROWTH), sign(h) * last < Quad());
            if plan.draws == 0u && number == 0u {
                size = 1.0 / max(abs(h), Quad(1.0));
            }
            size = clamp(max(size, abs(y[quad]) * 0x1p-20f), Quad(1e-18), Quad(1e18));
            y[quad] -= sign(h) * size;
            is_restless |= any(abs(h) * size > Quad(QUIET));
            state[cell(STRIDES, quad, chain)] = select(size, -size, h > Quad());
            state[cell(LAST_SLOPES, quad, chain)] = h;
            state[cell(POSITION_TERM, quad, chain)] = y[quad];
            state[cell(POSITION_TERM + 1u, quad, chain)] = Quad();
            state[cell(LOG_STRIDES, quad, chain)] = log(size);
        }
    }
    store_row(POSITION, chain, &y);
    var quantities = whitened_quantities(&y);
    store_row(QUANTITY_TERM, chain, &quantities);
    if is_restless {
        atomicAdd(&status.restless, 1u);
    }
    finish();
}
