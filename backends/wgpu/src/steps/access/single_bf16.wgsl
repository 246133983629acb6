// A buffer of bfloat16, by single values. The other half of a word may be another thread's.

@group(1) @binding(SLOT) var<storage, read_write> NAME_buffer: array<atomic<u32>>;

fn get_NAME(index: u32) -> u32 {
    return (atomicLoad(&NAME_buffer[index / 2u]) >> (16u * (index % 2u))) << 16u;
}

fn set_NAME(index: u32, value: u32, dither: u32) {
    let change = bf16_codes(Bits(value), Bits(dither)).x ^ (get_NAME(index) >> 16u);
    atomicXor(&NAME_buffer[index / 2u], change << (16u * (index % 2u)));
}
