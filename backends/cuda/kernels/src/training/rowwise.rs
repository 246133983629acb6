//! Norms, blends and the squared ReLU.
//!
//! A second pass over a row reads it from the cache, which keeps any width out of the registers.

use core::array::from_fn;

use sgtula_cuda::abi::training::*;

use super::constants::NORM_EPSILON;
use super::team::{Stored, Team, add_dot, add_scaled, element, scaled, value_of};
use crate::intrinsics::{rough_inverse_root, rough_root};

#[inline(always)]
pub fn norm_factor(squares: f32, len: u32) -> f32 {
    rough_inverse_root(squares / len as f32 + NORM_EPSILON)
}

#[inline(always)]
pub fn normalise<S: Stored, const N: usize>(team: Team<N>, job: &Normalise) {
    let (input, output) = (team.own::<S>(job.input), team.own::<S>(job.output));
    let mut squares = 0.0;
    team.stream(|at| input.get(at), |_, x| squares = add_dot(squares, x, x));
    let factor = norm_factor(team.sum(squares), team.rows.len);
    team.note(job.factors, factor);
    team.stream(|at| input.get(at), |at, x| output.set(at, scaled(factor, x)));
}

#[inline(always)]
pub fn normalise_backward<S: Stored, const N: usize>(team: Team<N>, job: &NormaliseBackward) {
    let [y, dy, dx] = [job.output, job.d_output, job.d_input].map(|buffer| team.own::<S>(buffer));
    let (factor, mut product) = (element::<f32>(job.factors, team.row), 0.0);
    team.stream(|at| (y.get(at), dy.get(at)), |_, (y, dy)| product = add_dot(product, y, dy));
    let along = -team.sum(product) / team.rows.len as f32;
    let old = if job.add { dx } else { dy };
    team.stream(
        |at| (old.get(at), y.get(at), dy.get(at)),
        |at, (old, y, dy)| {
            dx.set(at, add_scaled(kept(job.add, old), factor, add_scaled(dy, along, y)));
        },
    );
}

/// A result that replaces its buffer takes its "old" values from one that it reads anyway, so that
/// one loop serves both cases and moves nothing more.
#[inline(always)]
fn kept<const N: usize>(add: bool, old: [f32; N]) -> [f32; N] {
    if add { old } else { [0.0; N] }
}

#[inline(always)]
pub fn blend<S: Stored, const N: usize>(team: Team<N>, job: &Blend) {
    let ([first, second], output) =
        (job.terms.map(|term| team.own::<S>(term)), team.own::<S>(job.output));
    let factors = job.factors.map(value_of);
    team.stream(
        |at| (first.get(at), second.get(at)),
        |at, (first, second)| {
            output.set(at, add_scaled(scaled(factors[0], first), factors[1], second));
        },
    );
}

#[inline(always)]
pub fn term_backward<S: Stored, const N: usize>(team: Team<N>, job: &TermBackward) {
    let [x, dy, dx] = [job.values, job.d_output, job.d_values].map(|buffer| team.own::<S>(buffer));
    let (factor, old, mut product) = (value_of(job.factor), if job.add { dx } else { dy }, 0.0);
    team.stream(
        |at| (x.get(at), dy.get(at), old.get(at)),
        |at, (x, dy, old)| {
            product = add_dot(product, x, dy);
            dx.set(at, add_scaled(kept(job.add, old), factor, dy));
        },
    );
    team.note(job.products, team.sum(product));
}

#[inline(always)]
pub fn scale_rows<S: Stored, const N: usize>(team: Team<N>, job: &ScaleRows) {
    let (input, output) = (team.own::<S>(job.input), team.own::<S>(job.output));
    let factor = element(job.factors, team.row);
    team.stream(|at| input.get(at), |at, x| output.set(at, scaled(factor, x)));
}

#[inline(always)]
pub fn squared_relu<S: Stored, const N: usize>(team: Team<N>, job: &SquaredRelu) {
    let values = team.own::<S>(job.values);
    let square = |x: f32| if x < 0.0 { 0.0 } else { x * x };
    team.stream(|at| values.get(at), |at, x| values.set(at, from_fn(|value| square(x[value]))));
}

#[inline(always)]
pub fn squared_relu_backward<S: Stored, const N: usize>(team: Team<N>, job: &SquaredReluBackward) {
    let (output, d_values) = (team.own::<S>(job.output), team.own::<S>(job.d_values));
    team.stream(
        |at| (output.get(at), d_values.get(at)),
        |at, (y, dy)| d_values.set(at, from_fn(|value| 2.0 * rough_root(y[value]) * dy[value])),
    );
}
