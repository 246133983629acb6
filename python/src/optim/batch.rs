//! Sorting parameters into calls of a backend.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sgtula_core::{Extent, StepKey};

use super::buffers::{Buffers, Held, stage};
use super::options::{Options, Rule};
use super::parameters::{Host, Parameter};
use super::view::{Device, Format};

/// Tensors of one group with one device, one precision and one bias correction. No buffer that a
/// batch writes to overlaps another.
pub struct Batch {
    pub rule: Rule,
    pub key: StepKey,
    pub device: Device,
    pub is_f64: bool,
    pub beta1_product: f64,
    pub tensors: Vec<Buffers>,
}

#[derive(Default)]
pub struct Plan<'py> {
    pub batches: Vec<Batch>,
    /// Each parameter's state, and the number of its batch.
    pub states: Vec<(Bound<'py, PyDict>, usize)>,
    /// Every tensor whose values change.
    pub written: Vec<Bound<'py, PyAny>>,
    pub held: Held<'py>,
}

impl<'py> Plan<'py> {
    pub fn new(
        host: &Host<'_, 'py>,
        groups: &[Options],
        parameters: &[Parameter<'py>],
    ) -> PyResult<Self> {
        let (mut plan, mut extents) = (Self::default(), Vec::with_capacity(3 * parameters.len()));
        let (mut group, mut first_batch) = (0, 0);
        for (parameter, label) in parameters.iter().zip(0..) {
            let options = &groups[parameter.place.group];
            if !parameter.is_due || options.is_idle {
                continue;
            }
            if group != parameter.place.group {
                (group, first_batch) = (parameter.place.group, plan.batches.len());
            }
            let staged = stage(host, parameter, options, &mut plan.held)?;
            let (device, beta1_product) = (parameter.view.device, staged.beta1_product);
            let is_f64 = staged.buffers.weights.format == Format::F64;
            let siblings = &plan.batches[first_batch..];
            let found = siblings.iter().position(|batch| {
                (batch.device, batch.is_f64, batch.beta1_product) == (device, is_f64, beta1_product)
            });
            let within_group = found.unwrap_or(siblings.len());
            if found.is_none() {
                // A stream for each batch keeps all random numbers apart.
                let key =
                    StepKey { stream: (group as u64) << 32 | within_group as u64, ..options.key };
                let rule = options.rule.after(beta1_product);
                plan.batches.push(Batch {
                    rule,
                    key,
                    device,
                    is_f64,
                    beta1_product,
                    tensors: Vec::new(),
                });
            }
            let number = first_batch + within_group;
            plan.batches[number].tensors.push(staged.buffers);
            plan.states.extend(staged.state.map(|state| (state, number)));
            plan.written.push(parameter.tensor.clone());
            plan.written.extend(parameter.aliases.iter().map(|alias| alias.0.clone()));
            for (span, is_written) in staged.buffers.all() {
                extents.extend(span.map(|span| Extent {
                    start: span.address,
                    end: span.end(),
                    is_written,
                    label,
                }));
            }
        }
        // CUDA's addresses and the host's are in one space.
        extents.sort_unstable_by_key(|extent| extent.start);
        let Some(clash) = Extent::first_clash(&extents) else { return Ok(plan) };
        let [first, second] = clash.map(|extent| parameters[extent.label as usize].place);
        Err(second.refuse("the memory of ", format_args!("overlaps that of {first}")))
    }
}
