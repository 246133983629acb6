// A buffer of bfloat16, in a piece of whole quads that begins on one.

@group(1) @binding(SLOT) var<storage, read_write> NAME_buffer: array<vec2<u32>>;

fn load_NAME(quad: u32) -> Bits {
    let words = NAME_buffer[piece.firsts[SLOT] / 4u + quad];
    return (words.xxyy << Bits(16u, 0u, 16u, 0u)) & Bits(0xffff0000u);
}

fn store_NAME(quad: u32, values: Bits, dither: Bits) {
    let codes = bf16_codes(values, dither);
    NAME_buffer[piece.firsts[SLOT] / 4u + quad] = codes.xz | (codes.yw << vec2(16u));
}
