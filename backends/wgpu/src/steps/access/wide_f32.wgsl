// A buffer of f32, in a piece of whole quads that begins on one.

@group(1) @binding(SLOT) var<storage, read_write> NAME_buffer: array<Bits>;

fn load_NAME(quad: u32) -> Bits {
    return NAME_buffer[piece.firsts[SLOT] / 4u + quad];
}

fn store_NAME(quad: u32, values: Bits, dither: Bits) {
    NAME_buffer[piece.firsts[SLOT] / 4u + quad] = values;
}
