// Quads made of single values, in a piece that may begin and end anywhere. Zeros follow its end.

fn load_NAME(quad: u32) -> Bits {
    let at = piece.firsts[SLOT] + min(4u * quad + LANES, Bits(piece.len - 1u));
    let values = Bits(get_NAME(at.x), get_NAME(at.y), get_NAME(at.z), get_NAME(at.w));
    return select(Bits(), values, inside(quad));
}

fn store_NAME(quad: u32, values: Bits, dither: Bits) {
    let at = piece.firsts[SLOT] + 4u * quad;
    let writes = inside(quad);
    set_NAME(at, values.x, dither.x);
    if writes.y { set_NAME(at + 1u, values.y, dither.y); }
    if writes.z { set_NAME(at + 2u, values.z, dither.z); }
    if writes.w { set_NAME(at + 3u, values.w, dither.w); }
}
