//! The CPU's attention and optimiser steps against plain references, at sizes that the model's
//! vectors do not reach.

use std::slice;

use sgtula_core::{Accumulation, AdamW, CounterNoise, Noise, StepKey, TheoPouLa};
use sgtula_cpu::{Buffer, Cpu, CpuOps};
use sgtula_gpt::ops::{Attended, Attention, Muon, Pass, Rule, Sink, Updated};
use sgtula_gpt::{Ops, Parameter, Shape};

const MUON: Muon = Muon { step_size: 0.02, momentum: 0.9, weight_decay: 2.0 };

fn shape() -> Shape {
    let window_pattern = "L".into();
    Shape {
        depth: 1,
        width: 40,
        heads: 4,
        kv_heads: 2,
        context: 830,
        vocabulary: 64,
        window_pattern,
    }
}

fn ops(threads: usize) -> CpuOps {
    CpuOps::new(Cpu::with_threads(threads).unwrap())
}

fn random(ops: &mut CpuOps, len: usize, seed: u64) -> Buffer {
    let mut buffer = ops.floats(len).unwrap();
    CounterNoise::new(StepKey { seed, ..StepKey::default() }).fill(&mut buffer[..]);
    buffer
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn assert_close(found: &[f32], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in widen(found).iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{what}[{index}]: {found}, not {expected}");
    }
}

/// The output, then the gradients of the queries, the keys and the values.
fn reference_attention(pass: Pass, window: usize, inputs: [&[f32]; 4]) -> [Vec<f64>; 4] {
    let (shape, dim) = (pass.shape, pass.shape.head_dim());
    let [queries, keys, values, d_output] = inputs.map(widen);
    let [mut output, mut d_queries, mut d_keys, mut d_values] =
        [&queries, &queries, &keys, &values].map(|like| vec![0.0; like.len()]);
    let dot = |a: &[f64], b: &[f64]| (0..dim).map(|i| a[i] * b[i]).sum::<f64>();
    let scale = (dim as f64).sqrt().recip();
    for (row, head) in (0..pass.rows()).flat_map(|row| (0..shape.heads).map(move |h| (row, h))) {
        let q = row * shape.width + head * dim;
        let visible = row - window.min(row % pass.length)..=row;
        let places =
            visible.map(|key| key * shape.kv_width() + head * shape.kv_heads / shape.heads * dim);
        let terms: Vec<_> =
            places.map(|k| (k, (scale * dot(&queries[q..], &keys[k..])).exp())).collect();
        let sum: f64 = terms.iter().map(|(_, term)| term).sum();
        for (k, term) in &terms {
            (0..dim).for_each(|i| output[q + i] += term / sum * values[k + i]);
        }
        let mean = dot(&d_output[q..], &output[q..]);
        for (k, term) in terms {
            let d_score = scale * term / sum * (dot(&d_output[q..], &values[k..]) - mean);
            for i in 0..dim {
                d_queries[q + i] += d_score * keys[k + i];
                d_keys[k + i] += d_score * queries[q + i];
                d_values[k + i] += term / sum * d_output[q + i];
            }
        }
    }
    [output, d_queries, d_keys, d_values]
}

#[test]
fn long_attention_matches_the_reference_with_the_same_bits_on_any_threads() {
    let shape = shape();
    // The second length leaves one query in the last section.
    for (length, window) in [(830, 830), (769, 130)] {
        let pass = Pass { shape: &shape, sequences: 2, start: 0, length };
        let [wide, narrow] = [shape.width, shape.kv_width()].map(|width| pass.rows() * width);
        let [queries, keys, values, d_output] = [(wide, 1), (narrow, 2), (narrow, 3), (wide, 4)]
            .map(|(len, seed)| random(&mut ops(1), len, seed));
        let [one, three] = [1, 3].map(|threads| {
            let ops = &mut ops(threads);
            let input = || Attention { window, queries: &queries, keys: &keys, values: &values };
            let log_sums = random(ops, pass.rows() * shape.heads, 5);
            let mut output = Attended { values: random(ops, wide, 6), log_sums };
            let mut d_inputs = [wide, narrow, narrow].map(|len| random(ops, len, 7));
            ops.attend(pass, input(), &mut output).unwrap();
            // Twice, so that the second meets what the first left behind.
            for _ in 0..2 {
                ops.attend_backward(pass, input(), &output, &d_output, &mut d_inputs).unwrap();
            }
            let [d_queries, d_keys, d_values] = d_inputs;
            [output.values, d_queries, d_keys, d_values].map(|buffer| buffer.to_vec())
        });
        assert!(one == three);
        let expected = reference_attention(pass, window, [&queries, &keys, &values, &d_output]);
        for (index, name) in ["output", "d_queries", "d_keys", "d_values"].into_iter().enumerate() {
            assert_close(&one[index], &expected[index], 2e-5, name);
        }
    }
}

/// A matrix with its optimiser's buffers.
struct Trained {
    parameter: Parameter,
    weights: Buffer,
    gradient: Buffer,
    state: Vec<Buffer>,
}

impl Trained {
    fn new(ops: &mut CpuOps, [rows, columns]: [usize; 2], rule: &Rule) -> Self {
        let (mut parameter, len) = (shape().parameters().remove(0), rows * columns);
        parameter.dimensions = vec![rows, columns];
        let state = (0..rule.state_buffers()).map(|_| ops.floats(len).unwrap()).collect();
        Self { parameter, weights: random(ops, len, 0), gradient: ops.floats(len).unwrap(), state }
    }

    fn buffers(&mut self) -> Updated<'_, CpuOps> {
        let Self { parameter, weights, gradient, state } = self;
        Updated { parameter, weights, gradient, state }
    }

    /// Returns how many coordinates were skipped.
    fn update(&mut self, ops: &mut CpuOps, rule: &Rule, step: u64) -> u64 {
        ops.update(rule, StepKey::at(step), [self.buffers()].into_iter()).unwrap();
        ops.take_skipped().unwrap()
    }

    fn values(&self) -> Vec<Vec<f32>> {
        let buffers = slice::from_ref(&self.weights).iter().chain(&self.state);
        buffers.map(|buffer| buffer.to_vec()).collect()
    }
}

#[test]
fn a_tables_sparse_gradient_acts_as_a_dense_one() {
    let (ops, shape, size @ [rows, width]) = (&mut ops(3), shape(), [7001, 40]);
    let pass = Pass { shape: &shape, sequences: 1, start: 0, length: 300 };
    let (mut tokens, mut d_rows) = (ops.tokens(300).unwrap(), random(ops, 300 * width, 1));
    for rule in [Rule::AdamW(AdamW::default()), Rule::TheoPouLa(TheoPouLa::default())] {
        let [mut dense, mut sparse] = [(); 2].map(|()| Trained::new(ops, size, &rule));
        sparse.gradient = ops.table_floats(rows, width).unwrap();
        for (step, keep) in (0..).zip([0.0, 1.0, 0.5, 0.0]) {
            let of_place = |place: usize| ((place % 211) * (step as usize + 33) % rows) as i32;
            ops.write_tokens(&(0..300).map(of_place).collect::<Vec<_>>(), &mut tokens, 0).unwrap();
            d_rows[5] = if step == 3 { f32::INFINITY } else { 1.0 };
            let [first, second] = [&mut dense, &mut sparse].map(|table| {
                let accumulation = Accumulation { keep, gain: 2.0 };
                let sink = Sink { buffer: &mut table.gradient, accumulation };
                ops.look_up_backward(pass, &tokens, &d_rows, sink).unwrap();
                let gradient = ops.read_floats(&table.gradient, rows * width).unwrap();
                assert_eq!(table.update(ops, &rule, step), u64::from(step == 3));
                (gradient, table.values())
            });
            assert!(first == second, "{rule:?} at step {step}");
        }
        let stored_rows = if matches!(rule, Rule::AdamW(_)) { 211 } else { rows };
        assert_eq!(sparse.gradient.len(), stored_rows * width);
    }
}

type Rows = Vec<Vec<f64>>;

fn transpose(matrix: &Rows) -> Rows {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

fn product(left: &Rows, right: &Rows) -> Rows {
    let columns = transpose(right);
    let dot = |row: &[f64], column: &[f64]| row.iter().zip(column).map(|(a, b)| a * b).sum();
    left.iter().map(|row| columns.iter().map(|column| dot(row, column)).collect()).collect()
}

fn combine((a, first): (f64, &Rows), (b, second): (f64, &Rows)) -> Rows {
    let row =
        |(x, y): (&Vec<f64>, &Vec<f64>)| x.iter().zip(y).map(|(x, y)| a * x + b * y).collect();
    first.iter().zip(second).map(row).collect()
}

/// nanochat's Nesterov momentum, Polar Express rounds and cautious decay. Returns the places
/// where the direction is so near zero that rounding decides whether they decay.
fn reference_muon(
    columns: usize,
    weights: &mut [f64],
    gradient: &[f64],
    momentum: &mut [f64],
) -> Vec<usize> {
    let (rows, mu) = (weights.len() / columns, MUON.momentum);
    momentum.iter_mut().zip(gradient).for_each(|(m, g)| *m = mu * *m + (1.0 - mu) * g);
    let ahead: Vec<_> =
        momentum.iter().zip(gradient).map(|(m, g)| (1.0 - mu) * g + mu * m).collect();
    let divisor = 1.01 * ahead.iter().map(|x| x * x).sum::<f64>().sqrt() + 1e-6;
    let mut x: Rows =
        ahead.chunks(columns).map(|row| row.iter().map(|x| x / divisor).collect()).collect();
    // For a tall matrix, this form and the transposed one are the same polynomial.
    for [a, b, c] in Muon::POLAR_EXPRESS {
        let gram = product(&x, &transpose(&x));
        x = combine(
            (a, &x),
            (1.0, &product(&combine((b, &gram), (c, &product(&gram, &gram))), &x)),
        );
    }
    let rate = MUON.step_size * (rows as f64 / columns as f64).max(1.0).sqrt();
    for (weight, x) in weights.iter_mut().zip(x.concat()) {
        let decay = if x * *weight >= 0.0 { MUON.weight_decay * *weight } else { 0.0 };
        *weight -= rate * (x + decay);
    }
    let near_zero = |&(_, x): &(usize, f64)| x != 0.0 && x.abs() < 1e-4;
    x.concat().into_iter().enumerate().filter(near_zero).map(|(place, _)| place).collect()
}

#[test]
fn muon_matches_the_reference_on_every_matrix_of_a_group() {
    let (ops, rule) = (&mut ops(3), Rule::Muon(MUON));
    let sizes = [[70, 150], [150, 70], [131, 131], [1, 12], [12, 1], [2, 12]];
    // The largest gradients of the last are as large as an `f32` can be.
    for scale in [0.0, 1e-7, 1.0, 1e30, 2e38] {
        let mut group = sizes.map(|size| Trained::new(ops, size, &rule));
        for step in 0..2 {
            let expected =
                group.each_mut().map(|Trained { parameter, weights, gradient, state }| {
                    *gradient = random(ops, weights.len(), 1 + step);
                    gradient.iter_mut().for_each(|g| *g = (*g * scale).clamp(f32::MIN, f32::MAX));
                    let (mut weights, mut momentum) = (widen(weights), widen(&state[0]));
                    let undecided = reference_muon(
                        parameter.dimensions[1],
                        &mut weights,
                        &widen(gradient),
                        &mut momentum,
                    );
                    (weights, momentum, undecided)
                });
            ops.update(&rule, StepKey::at(step), group.iter_mut().map(Trained::buffers)).unwrap();
            assert_eq!(ops.take_skipped().unwrap(), 0);
            for (matrix, (mut weights, momentum, undecided)) in group.iter().zip(expected) {
                let what = format!("{:?} at {scale}", matrix.parameter.dimensions);
                assert!(undecided.len() <= weights.len() / 20, "{what}");
                undecided.into_iter().for_each(|at| weights[at] = f64::from(matrix.weights[at]));
                assert_close(&matrix.weights, &weights, 2e-6, &what);
                assert_close(&matrix.state[0], &momentum, 1e-6 * f64::from(scale), &what);
            }
        }
    }
}

#[test]
fn muon_skips_a_whole_matrix_whose_gradient_is_not_finite() {
    let (ops, rule) = (&mut ops(1), Rule::Muon(MUON));
    let mut matrix = Trained::new(ops, [5, 7], &rule);
    matrix.state[0].fill(0.5);
    let before = matrix.values();
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        matrix.gradient.fill(1.0);
        matrix.gradient[34] = bad;
        assert_eq!(matrix.update(ops, &rule, 0), 35);
        assert_eq!(matrix.values(), before);
    }
}
