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

fn signal_of(x: Vector) -> Signal {
    var from_x = x;
    var z: Signal;
    for (var i = 0u; i < LEN; i++) {
        z[i / 4u].real[i % 4u] = from_x[i];
        z[i / 4u].imaginary[i % 4u] = select(0.0, from_x[DIMENSION - LEN + i], IS_COMPLEX);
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

// Turns z by the global phase, or sign, that brings it nearest to the reference.
fn identify(x: Vector) -> Vector {
    var z = signal_of(x);
    let inner = inner_product(REFERENCE, &z);
    let square = dot(inner, inner);
    let phase = select(vec2(1.0, 0.0), inner * inverseSqrt(max(square, 1e-37)), square > 1e-37);
    for (var quad = 0u; quad < QUADS; quad++) {
        z[quad] = times(vec2(phase.x, -phase.y), z[quad]);
    }
    return vector_of(&z);
}
