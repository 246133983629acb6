// The change from one whitening to the next, after `plan.draws` draws.
//
// A step pulls towards the centre harder than a tamed subgradient can resist. Under one centre, chains
// in separate modes would be dragged together, and R-hat would see nothing wrong.

// A chain keeps to its own mean if that is this many of its own deviations from the shared centre.
const APART = 2.0;

@compute @workgroup_size(CHAINS_PER_GROUP)
fn rewhiten(@builtin(global_invocation_id) id: vec3<u32>) {
    let chain = id.x;
    if chain >= plan.chains {
        return;
    }
    var y = load_chain(chain);
    var before = unwhitened(&y);
    var x = before;
    // A whitening that is given at the outset leaves the caller's starts alone.
    if plan.draws > 0u {
        x = shortcut(before);
    }
    for (var quad = 0u; quad < QUADS; quad++) {
        var centre = whitenings[1].centres[quad];
        if plan.draws > 0u {
            let scale = whitenings[0].scales[quad];
            let deviation = scale * root(state[cell(POSITION_TERM + 1u, quad, chain)] / f32(plan.draws));
            let drawn = own_centres[quad] + scale * state[cell(POSITION_TERM, quad, chain)];
            let has_left_its_draws = abs(quad_of(&x, quad) - quad_of(&before, quad)) > APART * deviation;
            let mean = settled_bits(select(drawn, quad_of(&x, quad), has_left_its_draws));
            let is_apart = abs(operand(mean) - centre) > APART * deviation;
            centre = select(centre, operand(mean), is_apart & is_finite(mean) & exists(quad));
        }
        let moved = settled(quad_of(&x, quad) - centre) / whitenings[1].scales[quad];
        state[cell(CENTRE, quad, chain)] = centre;
        state[cell(POSITION, quad, chain)] = select(Quad(), moved, exists(quad));
    }
    finish();
}
