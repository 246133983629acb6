// The upper half of a 64-bit product, for devices without 64-bit integers.
fn upper_product(word: u32, factor: u32) -> u32 {
    let low = word & 0xffffu;
    let high = word >> 16u;
    let first = high * (factor & 0xffffu) + ((low * (factor & 0xffffu)) >> 16u);
    let second = low * (factor >> 16u) + (first & 0xffffu);
    return high * (factor >> 16u) + (first >> 16u) + (second >> 16u);
}
