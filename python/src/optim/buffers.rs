//! Bringing a parameter's weights, gradient and state to one order in memory.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use sgtula_cpu::BLOCK_LEN;

use super::options::{Momentum, Options, Rule};
use super::parameters::{Host, Parameter};
use super::view::{Format, Span, View, is_negated};

/// What a kernel gets of one parameter. All are on one device, aligned, and of the weights' length,
/// but for the scales.
#[derive(Clone, Copy, PartialEq)]
pub struct Buffers {
    pub weights: Span,
    pub gradients: Option<Span>,
    pub momentum: Option<Span>,
    pub scales: Option<Span>,
    pub master: Option<Span>,
}

impl Buffers {
    /// Each, and whether a step writes to it.
    pub fn all(&self) -> [(Option<Span>, bool); 5] {
        let Self { weights, gradients, momentum, scales, master } = *self;
        [
            (Some(weights), true),
            (gradients, false),
            (momentum, true),
            (scales, true),
            (master, true),
        ]
    }
}

/// The tensors that a step's buffers are in. Holding them keeps another thread from freeing them.
#[derive(Default)]
pub struct Held<'py> {
    tensors: Vec<Bound<'py, PyAny>>,
    /// Parameters, and the copies that are stepped in their place.
    pub copies: Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>,
}

type Viewed<'py> = (Bound<'py, PyAny>, View);

/// A parameter's state, checked against it.
#[derive(Default)]
struct State<'py> {
    dict: Option<Bound<'py, PyDict>>,
    momentum: Option<Viewed<'py>>,
    scales: Option<Viewed<'py>>,
    master: Option<Viewed<'py>>,
    beta1_product: f64,
}

impl<'py> State<'py> {
    /// `None` if it is missing, or no longer suits the parameter or the options.
    fn read(
        host: &Host<'_, 'py>,
        parameter: &Parameter<'py>,
        options: &Options,
    ) -> PyResult<Option<Self>> {
        let (py, weights) = (host.object.py(), &parameter.view);
        let format = options.momentum.format_beside(weights.span.format);
        let has_master = options.master_weights && weights.span.format.size() == 2;
        let Some(dict) = host.state(&parameter.tensor)? else {
            return Ok((format.is_none() && !has_master).then(Self::default));
        };
        // The outer `None` is a misfit, and the inner one an entry that is rightly absent.
        let entry = |name: &Bound<'py, PyString>, wanted: Option<Format>| {
            let (tensor, format) = match (dict.get_item(name).ok()?, wanted) {
                (None, None) => return Some(None),
                (tensor, format) => (tensor?, format?),
            };
            let view = host.reader.view(&tensor)?;
            let fits =
                view.span.format == format && view.device == weights.device && view.is_flat();
            fits.then_some(Some((tensor, view)))
        };
        let is_blockwise = options.momentum == Momentum::Blockwise;
        let (Some(momentum), Some(scales), Some(master)) = (
            entry(intern!(py, "momentum"), format),
            entry(intern!(py, "scales"), is_blockwise.then_some(Format::F32)),
            entry(intern!(py, "master"), has_master.then_some(Format::F32)),
        ) else {
            return Ok(None);
        };
        let beta1_product = match dict.get_item(intern!(py, "beta1_product"))? {
            Some(product) => product.extract()?,
            None if momentum.is_none() => 0.0,
            None => return Ok(None),
        };
        if is_blockwise && let Some((_, codes)) = &momentum {
            let strides = dict.get_item(intern!(py, "strides"))?.map(|it| it.extract::<Vec<_>>());
            if !strides.transpose()?.is_some_and(|strides| codes.has_strides(&strides)) {
                return Ok(None);
            }
        }
        let state = Self { dict: Some(dict), momentum, scales, master, beta1_product };
        // The state follows the weights' order, except that codes must stay in their blocks.
        let is_in_order = state.model().is_none_or(|(_, model)| {
            (weights.is_laid_out_as(model)
                || weights.has_shape_of(model) && (is_blockwise || !weights.is_flat()))
                && state.master.iter().all(|(_, master)| master.is_laid_out_as(model))
        });
        let blocks = weights.span.len.div_ceil(BLOCK_LEN);
        let fits = is_in_order
            && state.scales.iter().all(|(_, scales)| scales.span.len == blocks)
            && (0.0..=1.0).contains(&beta1_product);
        Ok(fits.then_some(state))
    }

    /// The tensor whose order the others must have.
    fn model(&self) -> Option<&Viewed<'py>> {
        self.momentum.as_ref().or(self.master.as_ref())
    }
}

pub struct Staged<'py> {
    pub buffers: Buffers,
    pub state: Option<Bound<'py, PyDict>>,
    pub beta1_product: f64,
}

/// Copies only what a flat kernel cannot walk. It may make or convert the state, but no value changes.
pub fn stage<'py>(
    host: &Host<'_, 'py>,
    parameter: &Parameter<'py>,
    options: &Options,
    held: &mut Held<'py>,
) -> PyResult<Staged<'py>> {
    let Parameter { place, tensor, view, .. } = parameter;
    if view.is_expanded() {
        return Err(place.refuse("", "has elements that share memory"));
    }
    let mut gradient = None;
    if !matches!(options.rule, Rule::Folded(_))
        && let Some(whole) = parameter.whole_gradient(host)?
    {
        let found = host.view(&whole, "the gradient of ", *place)?;
        if !found.has_shape_of(view) || found.device != view.device {
            return Err(place.refuse("the gradient of ", "must have its shape and device"));
        }
        gradient = Some((whole, found));
    }

    let state = match State::read(host, parameter, options)? {
        Some(state) => state,
        None => {
            host.object.call_method1("prepare_state", (tensor, place.group))?;
            State::read(host, parameter, options)?.ok_or_else(|| {
                place.refuse("the state of ", "does not fit its shape, or its momentum_format")
            })?
        }
    };

    let copy = |from: &Bound<'py, PyAny>, like: &Bound<'py, PyAny>| {
        let copy = host.object.call_method1("copy_like", (from, like))?;
        host.view(&copy, "a copy of ", *place).map(|view| (copy, view))
    };
    let (like, model) = state.model().map_or((tensor, view), |(like, model)| (like, model));
    let mut weights_copy = None;
    if !view.is_laid_out_as(model) || !view.is_flat() || is_negated(tensor, view)? {
        weights_copy = Some(copy(tensor, like)?);
    }
    let (like, weights) = weights_copy.as_ref().map_or((tensor, view), |(copy, view)| (copy, view));
    if let Some((whole, found)) = &gradient
        && (!found.is_laid_out_as(weights)
            || found.span.address == weights.span.address
            || is_negated(whole, found)?)
    {
        gradient = Some(copy(whole, like)?);
    }
    let others = [&gradient, &state.momentum, &state.master].into_iter().flatten();
    // A subclass of Tensor can make anything of a copy.
    if !weights.is_flat()
        || weights.span.format != view.span.format
        || weights.device != view.device
        || !others.into_iter().all(|(_, it)| it.is_laid_out_as(weights) && it.device == view.device)
    {
        return Err(place.refuse("", "cannot be laid out as its gradient and its state are"));
    }

    let weights = weights.span;
    held.copies.extend(weights_copy.map(|(copy, _)| (tensor.clone(), copy)));
    let [gradients, momentum, scales, master] =
        [gradient, state.momentum, state.scales, state.master].map(|viewed| {
            let (tensor, view) = viewed?;
            held.tensors.push(tensor);
            Some(view.span)
        });
    let buffers = Buffers { weights, gradients, momentum, scales, master };
    Ok(Staged { buffers, state: state.dict, beta1_product: state.beta1_product })
}
