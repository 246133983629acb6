// What the chains keep on the device. A thread runs one chain, in whitened coordinates y.

const QUADS = (DIMENSION + 3u) / 4u;
alias Quads = array<Quad, QUADS>;

// The rows of `state`. Each term has one for its mean, and then one for its summed squared distances
// from that.
const POSITION = 0u;
const CENTRE = 1u;
const QUANTITY_TERM = 2u;
const POSITION_TERM = 4u;
const SLOPE_TERM = 6u;
const REMAINDER_TERM = 8u;
const PRODUCT_TERM = 10u;

struct Plan {
    @size(48) kernel: LangevinKernel,
    inverse_temperature: f32,
    chains: u32,
    steps: u32,
    // Steps before the next draw, steps from one to the next, and draws so far.
    wait: u32,
    thin: u32,
    draws: u32,
    zero: u32,
}

// x = centre + scale · y, where a chain that is apart from the others has a centre of its own.
struct Whitening {
    centres: Quads,
    scales: Quads,
}

struct Status {
    undefined: atomic<u32>,
    restless: atomic<u32>,
    finished: atomic<u32>,
}

@group(0) @binding(1) var<uniform> plan: Plan;
// The one in force, and the one that `rewhiten` changes to.
@group(0) @binding(2) var<uniform> whitenings: array<Whitening, 2>;
// The `CounterKey` of each step of this dispatch.
@group(0) @binding(3) var<storage, read> keys: array<Bits>;
@group(0) @binding(4) var<storage, read_write> state: array<Quad>;
@group(0) @binding(5) var<storage, read_write> status: Status;
@group(0) @binding(6) var<storage, read_write> pooled: array<Quad>;

var<private> own_centres: Quads;

// Neighbouring threads read neighbouring values.
fn cell(row: u32, quad: u32, chain: u32) -> u32 {
    return (row * QUADS + quad) * plan.chains + chain;
}

fn load_row(row: u32, chain: u32) -> Quads {
    var values: Quads;
    for (var quad = 0u; quad < QUADS; quad++) {
        values[quad] = state[cell(row, quad, chain)];
    }
    return values;
}

// Returns the chain's y.
fn load_chain(chain: u32) -> Quads {
    own_centres = load_row(CENTRE, chain);
    return load_row(POSITION, chain);
}

fn store_row(row: u32, chain: u32, values: ptr<function, Quads>) {
    for (var quad = 0u; quad < QUADS; quad++) {
        state[cell(row, quad, chain)] = (*values)[quad];
    }
}

// The lanes past the last coordinate stay zero.
fn exists(quad: u32) -> Mask {
    return 4u * quad + LANES < Bits(DIMENSION);
}

fn unwhitened(y: ptr<function, Quads>) -> Vector {
    var x: Vector;
    for (var quad = 0u; quad < QUADS; quad++) {
        let values = own_centres[quad] + whitenings[0].scales[quad] * (*y)[quad];
        let at = 4u * quad;
        x[at] = values.x;
        if at + 1u < DIMENSION { x[at + 1u] = values.y; }
        if at + 2u < DIMENSION { x[at + 2u] = values.z; }
        if at + 3u < DIMENSION { x[at + 3u] = values.w; }
    }
    return x;
}

fn quad_of(vector: ptr<function, Vector>, quad: u32) -> Quad {
    let at = min(4u * quad + LANES, Bits(DIMENSION - 1u));
    return Quad((*vector)[at.x], (*vector)[at.y], (*vector)[at.z], (*vector)[at.w]);
}

// The subgradient of βu with respect to y.
fn whitened_slopes(y: ptr<function, Quads>) -> array<Bits, QUADS> {
    var h = subgradient(unwhitened(y));
    var slopes: array<Bits, QUADS>;
    for (var quad = 0u; quad < QUADS; quad++) {
        let raw = settled_bits(quad_of(&h, quad));
        let factors = settled(whitenings[0].scales[quad] * plan.inverse_temperature);
        let scaled = select(raw, settled_bits(operand(raw) * factors), is_finite(raw));
        slopes[quad] = select(Bits(), scaled, exists(quad));
    }
    return slopes;
}

// The identified position, in the whitened coordinates that all chains share.
fn whitened_quantities(y: ptr<function, Quads>) -> Quads {
    var x = identify(unwhitened(y));
    var quantities: Quads;
    for (var quad = 0u; quad < QUADS; quad++) {
        let distance = settled(quad_of(&x, quad) - whitenings[0].centres[quad]);
        quantities[quad] = select(Quad(), distance / whitenings[0].scales[quad], exists(quad));
    }
    return quantities;
}

// Counts a chain as done, unless the driver has cut it short. Metal may abort a dispatch in silence.
// And once a thread has used up lavapipe's allowance of turns, each of its loops ends after one.
fn finish() {
    var turns = 0u;
    while turns < 3u + plan.zero {
        turns++;
    }
    if turns == 3u + plan.zero {
        atomicAdd(&status.finished, 1u);
    }
}
