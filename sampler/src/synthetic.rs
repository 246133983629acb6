//! Seeded problems with known answers, for trying the sampler out.

use std::f64::consts::SQRT_2;
use std::iter;

use rand_core::Rng;
use rand_pcg::Pcg32;
use sgtula_core::linear::dot;
use sgtula_core::noise::{CounterKey, normal_pair};
use sgtula_core::potentials::Operator;
use sgtula_core::{Error, StepKey};

use crate::potentials::GaussianBlur;

const NOISE: f64 = 2.0;

/// Stored runs are resumed on these problems, so a seed's draws must not change.
fn normals(seed: u64) -> impl FnMut() -> f64 {
    let [a, b, c, d] = CounterKey::new(StepKey { seed, ..StepKey::default() }).words(0, 0);
    let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let mut words = Pcg32::new(join(a, b), join(c, d));
    let mut draws =
        iter::repeat_with(move || normal_pair(words.next_u32(), words.next_u32())).flatten();
    move || draws.next().expect("endless").into()
}

/// Zeros, but for `count` evenly spread entries of either sign and of size 1 or more.
fn sparse_vector(len: usize, count: usize, normal: &mut impl FnMut() -> f64) -> Vec<f64> {
    let mut vector = vec![0.0; len];
    for entry in 0..count.min(len) {
        let draw = normal();
        vector[(2 * entry + 1) * len / (2 * count.min(len))] = draw.signum() + 0.5 * draw;
    }
    vector
}

/// Noiseless magnitudes of a sparse real signal under complex Gaussian sensing vectors.
#[derive(Clone, Debug)]
pub struct SparseSignal {
    /// The real parts of the sensing vectors, one vector after another.
    pub real: Vec<f64>,
    /// Their imaginary parts.
    pub imaginary: Vec<f64>,
    /// One for each vector.
    pub magnitudes: Vec<f64>,
    /// The signal, of norm 1: its real parts, and then its imaginary ones.
    pub truth: Vec<f64>,
}

impl SparseSignal {
    /// A signal of length `len` with `nonzeros` entries that are not zero.
    pub fn new(len: usize, nonzeros: usize, measurements: usize, seed: u64) -> Self {
        let mut normal = normals(seed);
        let mut truth = sparse_vector(len, nonzeros, &mut normal);
        let norm = truth.iter().map(|x| x * x).sum::<f64>().sqrt();
        truth.iter_mut().for_each(|x| *x /= norm);
        let [real, imaginary] =
            [(); 2].map(|()| Vec::from_fn(measurements * len, |_| normal() * 0.5_f64.sqrt()));
        let product = |rows: &[f64], row: usize| dot(&rows[row * len..], &truth);
        let magnitudes =
            Vec::from_fn(measurements, |row| product(&real, row).hypot(product(&imaginary, row)));
        truth.resize(2 * len, 0.0);
        Self { real, imaginary, magnitudes, truth }
    }
}

/// Responses that depend on a few of many correlated predictors.
#[derive(Clone, Debug)]
pub struct SparseRegression {
    /// Row after row. Each column has unit variance.
    pub predictors: Vec<f64>,
    /// One for each row: the prediction, plus noise of standard deviation 2.
    pub responses: Vec<f64>,
    /// The coefficients. The intercept is zero.
    pub truth: Vec<f64>,
}

impl SparseRegression {
    /// A table whose neighbouring columns have this `correlation`.
    pub fn new([rows, columns]: [usize; 2], nonzeros: usize, correlation: f64, seed: u64) -> Self {
        let mut normal = normals(seed);
        let truth = sparse_vector(columns, nonzeros, &mut normal);
        let (mut predictors, mut responses) = (Vec::new(), Vec::new());
        for _ in 0..rows {
            let (mut predictor, mut response) = (normal(), NOISE * normal());
            for coefficient in &truth {
                predictor =
                    correlation * predictor + (1.0 - correlation * correlation).sqrt() * normal();
                response += coefficient * predictor;
                predictors.push(predictor);
            }
            responses.push(response);
        }
        Self { predictors, responses, truth }
    }

    /// Such a table with responses of 0 and 1, whose log-odds are the predictions.
    pub fn classes(shape: [usize; 2], nonzeros: usize, correlation: f64, seed: u64) -> Self {
        let mut table = Self::new(shape, nonzeros, correlation, seed);
        for (response, row) in
            table.responses.iter_mut().zip(table.predictors.chunks(shape[1].max(1)))
        {
            let prediction = dot(row, &table.truth);
            let uniform = 0.5 * libm::erfc((*response - prediction) / NOISE / SQRT_2);
            *response = f64::from(uniform * (1.0 + (-prediction).exp()) < 1.0);
        }
        table
    }
}

/// A square picture of flat shapes, blurred and noisy.
#[derive(Clone, Debug)]
pub struct BlurredImage {
    /// What is seen.
    pub observed: Vec<f64>,
    /// The picture, from 0 to 1.
    pub truth: Vec<f64>,
}

impl BlurredImage {
    /// The picture under a [`GaussianBlur`] of `blur` pixels, and noise of this standard deviation.
    pub fn new(side: usize, blur: f64, noise: f64, seed: u64) -> Result<Self, Error> {
        let mut operator = GaussianBlur::new([side; 2], blur)?;
        let place = |index: usize| (index as f64 + 0.5) / side as f64;
        let truth =
            Vec::from_fn(side * side, |pixel| brightness(place(pixel % side), place(pixel / side)));
        let (mut observed, mut normal) = (truth.clone(), normals(seed));
        operator.forward(&truth, &mut observed)?;
        observed.iter_mut().for_each(|pixel| *pixel += noise * normal());
        Ok(Self { observed, truth })
    }
}

/// A ring, a square, a triangle, and bars that get narrower.
fn brightness(x: f64, y: f64) -> f64 {
    let inside = |value: f64, from: f64, to: f64| (from..to).contains(&value);
    if inside((x - 0.28).hypot(y - 0.28), 0.08, 0.19) {
        1.0
    } else if inside(x, 0.58, 0.9) && inside(y, 0.12, 0.44) {
        0.6
    } else if y < 0.9 && (x - 0.28).abs() < 0.6 * (y - 0.56) {
        0.4
    } else if inside(x, 0.58, 0.92) && inside(y, 0.58, 0.9) && (4.0 / (1.12 - x)).fract() < 0.5 {
        0.9
    } else {
        0.1
    }
}
