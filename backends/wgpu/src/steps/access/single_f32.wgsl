// A buffer of f32, by single values.

@group(1) @binding(SLOT) var<storage, read_write> NAME_buffer: array<u32>;

fn get_NAME(index: u32) -> u32 {
    return NAME_buffer[index];
}

fn set_NAME(index: u32, value: u32, dither: u32) {
    NAME_buffer[index] = value;
}
