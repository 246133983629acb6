// The core's counter-based noise and rounding bits. Numbers of 64 bits have their lower half first.

fn add_wide(wide: vec2<u32>, addend: u32) -> vec2<u32> {
    let low = wide.x + addend;
    return vec2(low, wide.y + u32(low < addend));
}

fn philox_round(words: Bits, first_key: vec2<u32>, number: u32) -> Bits {
    let key = first_key + number * vec2(0x9e3779b9u, 0xbb67ae85u);
    return Bits(
        upper_product(words.z, 0xcd9e8d57u) ^ words.y ^ key.x,
        words.z * 0xcd9e8d57u,
        upper_product(words.x, 0xd2511f53u) ^ words.w ^ key.y,
        words.x * 0xd2511f53u,
    );
}

// Written out, because wgpu guards each loop with a counter that can keep it from being unrolled.
fn philox(counter: Bits, key: vec2<u32>) -> Bits {
    var words = philox_round(philox_round(counter, key, 0u), key, 1u);
    words = philox_round(philox_round(words, key, 2u), key, 3u);
    words = philox_round(philox_round(words, key, 4u), key, 5u);
    words = philox_round(philox_round(words, key, 6u), key, 7u);
    return philox_round(philox_round(words, key, 8u), key, 9u);
}

// −2 ln(scaled / 2³¹). WGSL's own `log`, `sin` and `cos` are too coarse for the CPU's draws.
fn minus_two_log(scaled: vec2<f32>) -> vec2<f32> {
    const ROOT_HALF = 0x3f3504f3u;
    let shifted = bitcast<vec2<u32>>(scaled) + (0x3f800000u - ROOT_HALF);
    let exponent = vec2<f32>(vec2<i32>(shifted >> vec2(23u)) - (127 + 31));
    let rest = bitcast<vec2<f32>>((shifted & vec2(0x7fffffu)) + ROOT_HALF);
    let t = (rest - 1.0) / (rest + 1.0);
    let square = t * t;
    let series = ((square * (-4.0 / 7.0) - 4.0 / 5.0) * square - 4.0 / 3.0) * square - 4.0;
    return t * series + exponent * (-2.0 * 0.6931471805599453);
}

// The draws of coordinates 4 · block and the next three, under a step's `CounterKey`.
fn block_normals(key: Bits, block: vec2<u32>) -> Quad {
    let words = philox(Bits(block, key.xy), key.zw);
    let radius = root(minus_two_log(vec2<f32>(words.xz >> vec2(1u)) + 0.5).xxyy);
    let angle = vec2<f32>(bitcast<vec2<i32>>(words.yw)) * (0.7853981633974483 * 0x1p-31);
    let s = angle * angle;
    let sine = (((s * (1.0 / 362880.0) - 1.0 / 5040.0) * s + 1.0 / 120.0) * s - 1.0 / 6.0) * s + 1.0;
    let cosine = (((s * (1.0 / 40320.0) - 1.0 / 720.0) * s + 1.0 / 24.0) * s - 0.5) * s + 1.0;
    let circle = Quad(cosine, angle * sine);
    let turned = select(circle.zxwy, circle.xzyw, (words.yyww & Bits(2u)) == Bits());
    return bitcast<Quad>(bitcast<Bits>(radius * turned) ^ (words.yyww << Bits(31u)));
}

fn block_of(index: vec2<u32>) -> vec2<u32> {
    return vec2((index.x >> 2u) | (index.y << 30u), index.y >> 2u);
}

// The draws of coordinate `index` and the next three.
fn normals_from(key: Bits, index: vec2<u32>) -> Quad {
    let first = block_normals(key, block_of(index));
    let place = index.x & 3u;
    if place == 0u {
        return first;
    }
    let next = block_normals(key, block_of(add_wide(index, 4u)));
    let later = select(Quad(first.zw, next.xy), Quad(first.w, next.xyz), place == 3u);
    return select(later, Quad(first.yzw, next.x), place == 1u);
}

// `Dither::at`, with each lane's own shift and mask.
fn dither_bits(shift: Bits, mask: Bits, index_low: Bits) -> Bits {
    let start = index_low + shift;
    let mixed = (start ^ (start >> Bits(16u)) ^ mask) * 0x85ebca6bu;
    return (mixed ^ (mixed >> Bits(15u))) * 0xc2b2ae35u;
}

// The bfloat16 codes of `values`, rounded stochastically by 16 bits of `dither`.
fn bf16_codes(values: Bits, dither: Bits) -> Bits {
    return (values + select(Bits(), dither, magnitude(values) <= Bits(0x7f7f0000u))) >> Bits(16u);
}
