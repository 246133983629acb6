// What every dispatch over a piece of a tensor is given. A thread takes four coordinates.

struct Plan {
    @size(48) kernel: Kernel,
    key: Bits,
    offset: vec2<u32>,
    zero: u32,
    norm: Quad,
    // The `Dither` for the upper half of `offset`, and for each after it, in x and y.
    dithers: array<Bits, DITHERS>,
}

struct Piece {
    // Where it begins in the binding of the weights, gradients, momentum and variance.
    firsts: Bits,
    // Where it begins in its list.
    start: vec2<u32>,
    len: u32,
    first_sum: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(1) @binding(4) var<uniform> piece: Piece;
@group(1) @binding(5) var<storage, read_write> skipped: array<atomic<u32>, 2>;

fn inside(quad: u32) -> Mask {
    return 4u * quad + LANES < Bits(piece.len);
}

fn index_of(quad: u32) -> vec2<u32> {
    return add_wide(add_wide(plan.offset, piece.start.x), 4u * quad) + vec2(0u, piece.start.y);
}

fn normals_of(quad: u32, noise_scale: f32) -> Quad {
    if noise_scale > 0.0 {
        return normals_from(plan.key, index_of(quad));
    }
    return Quad();
}

// The upper sixteen bits round a weight, and the lower sixteen its state.
fn dither_of(quad: u32) -> Bits {
    let index = index_of(quad);
    let lows = index.x + LANES;
    let own = plan.dithers[index.y - plan.offset.y];
    let next = plan.dithers[index.y - plan.offset.y + 1u];
    let carried = lows < Bits(index.x);
    return dither_bits(select(own.xxxx, next.xxxx, carried), select(own.yyyy, next.yyyy, carried), lows);
}

fn count_skipped(quad: u32, usable: Mask) {
    let count = how_many(inside(quad) & !usable);
    if count > 0u && atomicAdd(&skipped[0], count) > 0xffffffffu - count {
        atomicAdd(&skipped[1], 1u);
    }
}
