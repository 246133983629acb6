//! Finding the parameters that a step moves, and the names that share their weights.

use std::fmt;

use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::options::Kind;
use super::view::{Format, Reader, View};

/// In a parameter's state from its first folded gradient until the step: the β₁ that was applied.
pub const PENDING: &str = "folded_beta1";

/// The Python side of a step: `Host` in `sgtula/torch/_host.py`, and the optimiser's state.
pub struct Host<'a, 'py> {
    pub object: &'a Bound<'py, PyAny>,
    pub reader: &'a Reader,
    pub states: &'a Bound<'py, PyDict>,
}

impl<'py> Host<'_, 'py> {
    /// Reads weights or a gradient.
    pub fn view(&self, tensor: &Bound<'py, PyAny>, role: &str, place: Place) -> PyResult<View> {
        match self.reader.view(tensor) {
            Some(view) if view.span.format != Format::U8 => Ok(view),
            _ => Err(place.refuse(role, self.object.call_method1("objection", (tensor,))?)),
        }
    }

    pub fn state(&self, parameter: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
        Ok(self.states.get_item(parameter)?.map(Bound::cast_into).transpose()?)
    }
}

/// Names a parameter in messages.
#[derive(Clone, Copy)]
pub struct Place {
    pub group: usize,
    index: usize,
}

impl Place {
    /// `role` is empty, or like "the gradient of ".
    pub fn refuse(self, role: &str, fault: impl fmt::Display) -> PyErr {
        PyRuntimeError::new_err(format!("{role}{self} {fault}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "parameter {} of group {}", self.index, self.group)
    }
}

pub struct Parameter<'py> {
    pub place: Place,
    pub tensor: Bound<'py, PyAny>,
    pub view: View,
    pub gradient: Option<Bound<'py, PyAny>>,
    /// Whether it has a gradient, here or folded into its momentum.
    pub is_due: bool,
    /// Other tensors on the same weights, and their gradients.
    pub aliases: Vec<(Bound<'py, PyAny>, Option<Bound<'py, PyAny>>)>,
}

/// Every parameter that is not empty and could have a gradient. Of those on the same weights, only
/// the first can be due.
pub fn find<'py>(
    host: &Host<'_, 'py>,
    kind: Kind,
    groups: &[Bound<'py, PyDict>],
) -> PyResult<Vec<Parameter<'py>>> {
    let (py, mut parameters) = (host.object.py(), Vec::new());
    for (group, options) in groups.iter().enumerate() {
        let tensors = options.as_any().get_item(intern!(py, "params"))?;
        parameters.reserve(tensors.len()?);
        for (index, tensor) in tensors.try_iter()?.enumerate() {
            let (tensor, place) = (tensor?, Place { group, index });
            let gradient =
                Some(tensor.getattr(intern!(py, "grad"))?).filter(|grad| !grad.is_none());
            let is_due = match kind {
                Kind::Folded => host
                    .state(&tensor)?
                    .map_or(Ok(false), |state| state.contains(intern!(py, PENDING)))?,
                _ => gradient.is_some(),
            };
            // One that lacks a gradient for now may be tied to one that has it.
            let view = if is_due {
                Some(host.view(&tensor, "", place)?)
            } else if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
                host.reader.view(&tensor)
            } else {
                None
            };
            if let Some(view) = view.filter(|view| view.span.len > 0) {
                parameters.push(Parameter {
                    place,
                    tensor,
                    view,
                    gradient,
                    is_due,
                    aliases: Vec::new(),
                });
            }
        }
    }
    merge_tied(&mut parameters, kind).map(|()| parameters)
}

fn merge_tied(parameters: &mut [Parameter<'_>], kind: Kind) -> PyResult<()> {
    let mut order: Vec<_> =
        parameters.iter().zip(0..).map(|(one, number)| (one.view.span.address, number)).collect();
    order.sort_unstable();
    for neighbours in order.chunk_by(|a, b| a.0 == b.0) {
        for (position, &(_, later)) in neighbours.iter().enumerate().skip(1) {
            let mut earlier = neighbours[..position].iter().map(|&(_, number): &(_, usize)| number);
            if let Some(first) = earlier.find(|&one| parameters[one].view == parameters[later].view)
            {
                let (front, back) = parameters.split_at_mut(later);
                front[first].absorb(&mut back[0], kind)?;
            }
        }
    }
    Ok(())
}

impl<'py> Parameter<'py> {
    fn absorb(&mut self, other: &mut Self, kind: Kind) -> PyResult<()> {
        let refuse =
            |why| Err(other.place.refuse("", format_args!("is tied to {}, {why}", self.place)));
        if self.place.group != other.place.group {
            return refuse("so they must be in one group");
        }
        if !self.tensor.is(&other.tensor) {
            if kind == Kind::Folded {
                return refuse("which folded mode allows only if they are one Parameter");
            }
            self.aliases.push((other.tensor.clone(), other.gradient.take()));
        }
        self.is_due |= std::mem::take(&mut other.is_due);
        Ok(())
    }

    /// The sum of its names' distinct gradients.
    pub fn whole_gradient(&self, host: &Host<'_, 'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        if self.aliases.is_empty() {
            return Ok(self.gradient.clone());
        }
        let (mut seen, mut sum) = (Vec::new(), None::<Bound<'py, PyAny>>);
        for part in self.gradient.iter().chain(self.aliases.iter().flat_map(|alias| &alias.1)) {
            let view = host.view(part, "the gradient of ", self.place)?;
            if !seen.contains(&view) {
                seen.push(view);
                sum = Some(sum.map_or_else(|| Ok(part.clone()), |sum| sum.add(part))?);
            }
        }
        Ok(sum)
    }
}
