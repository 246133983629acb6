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
    let (input, mut squares) = (team.own::<S>(job.input), 0.0);
    team.stream(|at| input.get(at), |_, x| squares = add_dot(squares, x, x));
    divide_by_norm::<S, N>(team, job, squares);
}

/// `squares` is this lane's share of the input's.
#[inline(always)]
fn divide_by_norm<S: Stored, const N: usize>(team: Team<N>, job: &Normalise, squares: f32) {
    let (input, output) = (team.own::<S>(job.input), team.own::<S>(job.output));
    let factor = norm_factor(team.sum(squares), team.rows.len);
    team.note(job.factors, factor);
    team.stream(|at| input.get(at), |at, x| output.set(at, scaled(factor, x)));
}

/// Returns what adds a norm's gradient to a run, given that run of its output and of that's gradient.
#[inline(always)]
fn norm_gradient<S: Stored, const N: usize>(
    team: Team<N>,
    job: &NormaliseBackward,
) -> impl Fn([[f32; N]; 3]) -> [f32; N] {
    let (y, dy) = (team.own::<S>(job.output), team.own::<S>(job.d_output));
    let (factor, mut product) = (element::<f32>(job.factors, team.row), 0.0);
    team.stream(|at| (y.get(at), dy.get(at)), |_, (y, dy)| product = add_dot(product, y, dy));
    let along = -team.sum(product) / team.rows.len as f32;
    move |[old, y, dy]| add_scaled(old, factor, add_scaled(dy, along, y))
}

#[inline(always)]
pub fn normalise_backward<S: Stored, const N: usize>(team: Team<N>, job: &NormaliseBackward) {
    let [y, dy, dx] = [job.output, job.d_output, job.d_input].map(|buffer| team.own::<S>(buffer));
    let (with_gradient, old) = (norm_gradient::<S, N>(team, job), if job.add { dx } else { dy });
    team.stream(
        |at| (old.get(at), y.get(at), dy.get(at)),
        |at, (old, y, dy)| dx.set(at, with_gradient([kept(job.add, old), y, dy])),
    );
}

/// A result that replaces its buffer takes its "old" values from one that it reads anyway, so that
/// one loop serves both cases and moves nothing more.
#[inline(always)]
fn kept<const N: usize>(add: bool, old: [f32; N]) -> [f32; N] {
    if add { old } else { [0.0; N] }
}

/// Returns this lane's share of the output's squares.
#[inline(always)]
fn write_blend<S: Stored, const N: usize>(team: Team<N>, job: &Blend) -> f32 {
    let [first, second] = job.terms.map(|term| team.own::<S>(term));
    let (factors, output, mut squares) =
        (job.factors.map(value_of), team.own::<S>(job.output), 0.0);
    team.stream(
        |at| (first.get(at), second.get(at)),
        |at, (first, second)| {
            let sum = add_scaled(scaled(factors[0], first), factors[1], second);
            squares = add_dot(squares, sum, sum);
            output.set(at, sum);
        },
    );
    squares
}

#[inline(always)]
pub fn blend<S: Stored, const N: usize>(team: Team<N>, job: &Blend) {
    write_blend::<S, N>(team, job);
}

#[inline(always)]
pub fn blend_and_normalise<S: Stored, const N: usize>(team: Team<N>, job: &BlendAndNormalise) {
    divide_by_norm::<S, N>(team, &job.norm, write_blend::<S, N>(team, &job.blend));
}

#[inline(always)]
pub fn blend_and_normalise_backward<S: Stored, const N: usize>(
    team: Team<N>,
    job: &BlendAndNormaliseBackward,
) {
    let (BlendAndNormaliseBackward { blend, norm, .. }, own) =
        (job, |buffer| team.own::<S>(buffer));
    let (dy, d_second, factors) =
        (own(norm.d_output), own(job.d_second), blend.factors.map(value_of));
    let (with_gradient, old) =
        (norm_gradient::<S, N>(team, norm), if job.add_to_second { d_second } else { dy });
    let mut products = [0.0; 2];
    team.each(|at| {
        let (first, second, old) =
            (own(blend.terms[0]).get(at), own(blend.terms[1]).get(at), old.get(at));
        let d_sum =
            with_gradient([own(norm.d_input).get(at), own(norm.output).get(at), dy.get(at)]);
        products = [add_dot(products[0], first, d_sum), add_dot(products[1], second, d_sum)];
        dy.set(at, scaled(factors[0], d_sum));
        d_second.set(at, add_scaled(kept(job.add_to_second, old), factors[1], d_sum));
    });
    team.note(job.products[0], team.sum(products[0]));
    team.note(job.products[1], team.sum(products[1]));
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
