// Σ (|aₖᴴz|² − yₖ²)² / 2N + τ‖z‖₁, given the constants IS_COMPLEX and ON_MODULI.
//
// The data are τ, κ, the reference, and then each measurement's sensing vector and magnitude. A
// stored vector has its real parts and then any imaginary ones, each padded with zeros to whole quads.

const PARTS = select(1u, 2u, IS_COMPLEX);
const LEN = DIMENSION / PARTS;
const QUADS = (LEN + 3u) / 4u;
const STORED_LEN = 4u * QUADS * PARTS;
const REFERENCE = 2u;
const FIRST_ROW = REFERENCE + STORED_LEN;

// Four entries of a vector. The imaginary parts of a real one are zero.
struct Entries {
    real: vec4<f32>,
    imaginary: vec4<f32>,
}

alias Signal = array<Entries, QUADS>;

// A quad of the part that begins at `first`. It is built whole, since DX12's older compiler cannot store
// to a lane that is chosen at run time.
fn quad_of_part(x: ptr<function, Vector>, first: u32, quad: u32) -> vec4<f32> {
    let entries = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let at = first + min(entries, vec4(LEN - 1u));
    let values = vec4((*x)[at.x], (*x)[at.y], (*x)[at.z], (*x)[at.w]);
    return select(vec4<f32>(), values, entries < vec4(LEN));
}

fn signal_of(x: Vector) -> Signal {
    var from_x = x;
    var z: Signal;
    for (var quad = 0u; quad < QUADS; quad++) {
        let imaginary = select(vec4<f32>(), quad_of_part(&from_x, DIMENSION - LEN, quad), IS_COMPLEX);
        z[quad] = Entries(quad_of_part(&from_x, 0u, quad), imaginary);
    }
    return z;
}

fn vector_of(z: ptr<function, Signal>) -> Vector {
    var x: Vector;
    for (var i = 0u; i < LEN; i++) {
        // In a real vector both are the same place, so the real part comes last.
        x[DIMENSION - LEN + i] = (*z)[i / 4u].imaginary[i % 4u];
        x[i] = (*z)[i / 4u].real[i % 4u];
    }
    return x;
}

fn four_from(at: u32) -> vec4<f32> {
    return vec4(data[at], data[at + 1u], data[at + 2u], data[at + 3u]);
}

fn stored(vector: u32, quad: u32) -> Entries {
    let at = vector + 4u * quad;
    if IS_COMPLEX {
        return Entries(four_from(at), four_from(at + 4u * QUADS));
    }
    return Entries(four_from(at), vec4<f32>());
}

fn plus(a: Entries, b: Entries) -> Entries {
    return Entries(a.real + b.real, a.imaginary + b.imaginary);
}

fn times(factor: vec2<f32>, a: Entries) -> Entries {
    return Entries(
        factor.x * a.real - factor.y * a.imaginary,
        factor.x * a.imaginary + factor.y * a.real,
    );
}

fn inner_product(vector: u32, z: ptr<function, Signal>) -> vec2<f32> {
    var sum = Entries();
    for (var quad = 0u; quad < QUADS; quad++) {
        let a = stored(vector, quad);
        let b = (*z)[quad];
        sum.real += a.real * b.real + a.imaginary * b.imaginary;
        sum.imaginary += a.real * b.imaginary - a.imaginary * b.real;
    }
    return vec2(dot(sum.real, vec4(1.0)), dot(sum.imaginary, vec4(1.0)));
}

fn penalty_slope(a: Entries) -> Entries {
    if ON_MODULI {
        let squares = a.real * a.real + a.imaginary * a.imaginary;
        let pull = data[0] * inverseSqrt(max(squares, vec4(1e-37)));
        return Entries(pull * a.real, pull * a.imaginary);
    }
    return Entries(data[0] * sign(a.real), data[0] * sign(a.imaginary));
}

// The gradient of −κ cos φ, where φ is the phase of z against the reference, is the reference times
// this. Without that term, chains would wander off round the circle of equivalent signals. It is a
// function of φ alone, so the aligned signal has the same distribution.
fn phase_pull(z: ptr<function, Signal>) -> vec2<f32> {
    let inner = inner_product(REFERENCE, z);
    let inverse_size = inverseSqrt(max(dot(inner, inner), 1e-30));
    let phase = inner * inverse_size;
    return data[1] * phase.y * inverse_size * vec2(-phase.y, phase.x);
}

fn subgradient(x: Vector) -> Vector {
    var z = signal_of(x);
    var h: Signal;
    let pull = phase_pull(&z);
    for (var quad = 0u; quad < QUADS; quad++) {
        h[quad] = plus(penalty_slope(z[quad]), times(pull, stored(REFERENCE, quad)));
    }
    let count = (arrayLength(&data) - FIRST_ROW) / (STORED_LEN + 1u);
    for (var k = 0u; k < count; k++) {
        let row = FIRST_ROW + k * (STORED_LEN + 1u);
        let inner = inner_product(row, &z);
        let magnitude = data[row + STORED_LEN];
        let weight = 2.0 / f32(count) * (dot(inner, inner) - magnitude * magnitude) * inner;
        for (var quad = 0u; quad < QUADS; quad++) {
            h[quad] = plus(h[quad], times(weight, stored(row, quad)));
        }
    }
    return vector_of(&h);
}

// The conjugate of a complex number's phase, by which it is turned to be real.
fn turn_to_real(number: vec2<f32>) -> vec2<f32> {
    let square = dot(number, number);
    let turn = vec2(number.x, -number.y) * inverseSqrt(max(square, 1e-37));
    return select(vec2(1.0, 0.0), turn, square > 1e-37);
}

fn turned(turn: vec2<f32>, z: ptr<function, Signal>) -> Signal {
    var result: Signal;
    for (var quad = 0u; quad < QUADS; quad++) {
        result[quad] = times(turn, (*z)[quad]);
    }
    return result;
}

// Turns z by the global phase, or sign, that brings it nearest to the reference.
fn identify(x: Vector) -> Vector {
    var z = signal_of(x);
    z = turned(turn_to_real(inner_product(REFERENCE, &z)), &z);
    return vector_of(&z);
}

fn split_norm(turn: vec2<f32>, z: ptr<function, Signal>) -> f32 {
    var sum = vec4<f32>();
    for (var quad = 0u; quad < QUADS; quad++) {
        let entries = times(turn, (*z)[quad]);
        sum += abs(entries.real) + abs(entries.imaginary);
    }
    return dot(sum, vec4(1.0));
}

// Turns z to the global phase at which the split penalty is least, which by steps is hundreds of
// deviations away. Of four such phases it takes the one nearest to the reference, since a quarter turn
// swaps real and imaginary parts, and all chains share their scales.
fn shortcut(x: Vector) -> Vector {
    let has_free_phase = data[1] > 0.0;
    if !IS_COMPLEX || has_free_phase {
        return x;
    }
    var z = signal_of(x);
    var best = vec2(1.0, 0.0);
    var least = split_norm(best, &z);
    // The penalty is concave in the phase between its kinks, at each of which an entry is on an axis.
    for (var i = 0u; i < LEN; i++) {
        let turn = turn_to_real(vec2(z[i / 4u].real[i % 4u], z[i / 4u].imaginary[i % 4u]));
        let norm = split_norm(turn, &z);
        best = select(best, turn, norm < least);
        least = min(least, norm);
    }
    z = turned(best, &z);
    let inner = inner_product(REFERENCE, &z);
    let nearest_axis = select(vec2(0.0, inner.y), vec2(inner.x, 0.0), abs(inner.x) > abs(inner.y));
    z = turned(turn_to_real(nearest_axis), &z);
    return vector_of(&z);
}
