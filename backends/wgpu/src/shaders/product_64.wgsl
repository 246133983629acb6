// The upper half of a 64-bit product.
fn upper_product(word: u32, factor: u32) -> u32 {
    return u32((u64(word) * u64(factor)) >> 32u);
}
