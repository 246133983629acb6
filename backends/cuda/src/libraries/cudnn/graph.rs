//! Graphs of operations on tensors, and their translation into descriptors.

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnDataType_t::{self as DataType, *};
use cudarc::cudnn::sys::cudnnPointwiseMode_t::{self as Mode, *};
use cudarc::cudnn::sys::cudnnReduceTensorOp_t as Reduction;

use super::Name;
use super::descriptor::{Descriptor, Draft};
use crate::{Error, Format};

/// In bytes, for the start of every tensor in memory.
pub const ALIGNMENT: usize = 16;

/// The length of each axis, and the elements from one index to the next along it.
#[derive(Clone, Debug)]
pub struct Layout(Vec<(usize, usize)>);

impl Layout {
    /// Row-major, with no gaps.
    pub fn packed(lengths: &[usize]) -> Self {
        let axis = |axis: usize| (lengths[axis], lengths[axis + 1..].iter().product());
        Self((0..lengths.len()).map(axis).collect())
    }

    /// The same memory with two axes exchanged.
    pub fn swapped(mut self, first: usize, second: usize) -> Self {
        self.0.swap(first, second);
        self
    }

    /// The same memory with the last two axes exchanged.
    pub fn transposed(self) -> Self {
        let last = self.0.len() - 1;
        self.swapped(last - 1, last)
    }

    pub fn elements(&self) -> usize {
        self.lengths().iter().product()
    }

    fn lengths(&self) -> Vec<usize> {
        self.0.iter().map(|&(length, _)| length).collect()
    }
}

/// Where a tensor's values are.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// Only inside the fused kernels.
    Virtual,
    /// In the caller's slice number `index`.
    Argument { index: usize, name: &'static str, format: Format },
    /// In the workspace, as `f32`.
    Scratch,
    /// On the host.
    Constant(f32),
}

#[derive(Clone, Debug)]
pub struct Values {
    pub place: Place,
    pub layout: Layout,
    data_type: DataType,
}

/// An index into its graph's tensors, which is also its identity for cuDNN.
#[derive(Clone, Copy, Debug)]
pub struct Tensor(usize);

#[derive(Clone, Copy, Debug)]
enum Operation {
    Pointwise(Mode),
    Compare(Mode),
    Index { axis: usize },
    Multiply,
    Reduce(Reduction),
    Reshape,
}

/// Every result is virtual and `f32` until it is changed.
#[derive(Debug, Default)]
pub struct Graph {
    pub tensors: Vec<Values>,
    /// Each with its inputs and its result.
    operations: Vec<(Operation, Vec<Tensor>, Tensor)>,
    arguments: usize,
}

impl Graph {
    /// The caller's next slice.
    pub fn input(&mut self, name: &'static str, format: Format, layout: Layout) -> Tensor {
        let tensor = self.tensor(layout.clone());
        self.output(tensor, name, format, layout);
        tensor
    }

    /// Puts `tensor` in the caller's next slice, which is bfloat16 or `f32`.
    pub fn output(&mut self, tensor: Tensor, name: &'static str, format: Format, layout: Layout) {
        let place = Place::Argument { index: self.arguments, name, format };
        let data_type = if format == Format::Bf16 { CUDNN_DATA_BFLOAT16 } else { CUDNN_DATA_FLOAT };
        self.tensors[tensor.0] = Values { place, layout, data_type };
        self.arguments += 1;
    }

    /// Puts `tensor` in the workspace.
    pub fn spill(&mut self, tensor: Tensor) {
        self.tensors[tensor.0].place = Place::Scratch;
    }

    /// Changes the type of a virtual tensor.
    pub fn retype(&mut self, tensor: Tensor, data_type: DataType) {
        self.tensors[tensor.0].data_type = data_type;
    }

    /// A number, with as many axes as `like`.
    pub fn constant(&mut self, value: f32, like: Tensor) -> Tensor {
        let tensor = self.tensor(Layout::packed(&vec![1; self.layout(like).0.len()]));
        self.tensors[tensor.0].place = Place::Constant(value);
        tensor
    }

    /// The later inputs are broadcast to the first.
    pub fn pointwise(&mut self, mode: Mode, inputs: &[Tensor]) -> Tensor {
        self.push(Operation::Pointwise(mode), inputs, self.layout(inputs[0]))
    }

    /// [`Self::pointwise`] with a number as the second input.
    pub fn with_constant(&mut self, mode: Mode, input: Tensor, value: f32) -> Tensor {
        let constant = self.constant(value, input);
        self.pointwise(mode, &[input, constant])
    }

    pub fn compare(&mut self, mode: Mode, left: Tensor, right: Tensor) -> Tensor {
        let result = self.push(Operation::Compare(mode), &[left, right], self.layout(left));
        self.retype(result, CUDNN_DATA_BOOLEAN);
        result
    }

    /// Each element's index along `axis`.
    pub fn index(&mut self, like: Tensor, axis: usize) -> Tensor {
        self.push(Operation::Index { axis }, &[like], self.layout(like))
    }

    /// Matrix products over the last two axes.
    pub fn multiply(&mut self, left: Tensor, right: Tensor) -> Tensor {
        let mut lengths = self.layout(left).lengths();
        let last = lengths.len() - 1;
        lengths[last] = self.layout(right).lengths()[last];
        self.push(Operation::Multiply, &[left, right], Layout::packed(&lengths))
    }

    /// Shrinks `axis` to `length`.
    pub fn reduce(&mut self, how: Reduction, input: Tensor, axis: usize, length: usize) -> Tensor {
        let mut lengths = self.layout(input).lengths();
        lengths[axis] = length;
        self.push(Operation::Reduce(how), &[input], Layout::packed(&lengths))
    }

    pub fn transpose(&mut self, input: Tensor) -> Tensor {
        self.push(Operation::Reshape, &[input], self.layout(input).transposed())
    }

    fn layout(&self, tensor: Tensor) -> Layout {
        self.tensors[tensor.0].layout.clone()
    }

    fn tensor(&mut self, layout: Layout) -> Tensor {
        self.tensors.push(Values { place: Place::Virtual, layout, data_type: CUDNN_DATA_FLOAT });
        Tensor(self.tensors.len() - 1)
    }

    fn push(&mut self, operation: Operation, inputs: &[Tensor], layout: Layout) -> Tensor {
        let result = self.tensor(layout);
        self.operations.push((operation, inputs.to_vec(), result));
        result
    }

    /// The graph's descriptor, which still lacks a handle.
    pub fn describe(&self) -> Result<Draft, Error> {
        let tensors = self.tensors.iter().enumerate().map(|(index, values)| values.describe(index));
        let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
        let operations = self.operations.iter().map(|(operation, inputs, result)| {
            let (mut draft, ports) = operation.describe()?;
            for (&port, tensor) in ports.iter().zip([result].into_iter().chain(inputs)) {
                draft = draft.link(port, &tensors[tensor.0])?;
            }
            draft.finish()
        });
        let operations = operations.collect::<Result<Vec<_>, _>>()?;
        Draft::new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .link_all(CUDNN_ATTR_OPERATIONGRAPH_OPS, &operations)
    }
}

/// What cuDNN calls the tensor at `index`. They count from one, as in NVIDIA's frontend.
pub fn identity(index: usize) -> i64 {
    index as i64 + 1
}

impl Values {
    fn describe(&self, index: usize) -> Result<Descriptor, Error> {
        let axes = self.layout.0.iter().map(|&(length, stride)| (length as i64, stride as i64));
        let (lengths, strides): (Vec<_>, Vec<_>) = axes.unzip();
        Draft::new(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
            .set(CUDNN_ATTR_TENSOR_DATA_TYPE, &[self.data_type])?
            .set(CUDNN_ATTR_TENSOR_DIMENSIONS, &lengths)?
            .set(CUDNN_ATTR_TENSOR_STRIDES, &strides)?
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, &[identity(index)])?
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &[ALIGNMENT as i64])?
            .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, &[matches!(self.place, Place::Virtual)])?
            .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, &[matches!(self.place, Place::Constant(_))])?
            .finish()
    }
}

impl Operation {
    /// Its descriptor, and the attributes that are to name its result and then its inputs.
    fn describe(self) -> Result<(Draft, &'static [Name]), Error> {
        let pointwise = |mode: Mode, precision: DataType| {
            Draft::new(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)?
                .set(CUDNN_ATTR_POINTWISE_MODE, &[mode])?
                .set(CUDNN_ATTR_POINTWISE_MATH_PREC, &[precision])
        };
        let settings = match self {
            Self::Pointwise(mode) => pointwise(mode, CUDNN_DATA_FLOAT)?,
            Self::Compare(mode) => pointwise(mode, CUDNN_DATA_BOOLEAN)?,
            Self::Index { axis } => pointwise(CUDNN_POINTWISE_GEN_INDEX, CUDNN_DATA_FLOAT)?
                .set(CUDNN_ATTR_POINTWISE_AXIS, &[axis as i64])?,
            Self::Multiply => {
                let settings = Draft::new(CUDNN_BACKEND_MATMUL_DESCRIPTOR)?
                    .set(CUDNN_ATTR_MATMUL_COMP_TYPE, &[CUDNN_DATA_FLOAT])?;
                let draft = Draft::new(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)?
                    .link(CUDNN_ATTR_OPERATION_MATMUL_DESC, &settings.finish()?)?;
                return Ok((draft, MATMUL_PORTS));
            }
            Self::Reduce(how) => {
                let settings = Draft::new(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)?
                    .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, &[CUDNN_DATA_FLOAT])?
                    .set(CUDNN_ATTR_REDUCTION_OPERATOR, &[how])?;
                let draft = Draft::new(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)?
                    .link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, &settings.finish()?)?;
                return Ok((draft, REDUCTION_PORTS));
            }
            Self::Reshape => {
                let draft = Draft::new(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)?;
                return Ok((draft, RESHAPE_PORTS));
            }
        };
        let draft = Draft::new(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)?
            .link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &settings.finish()?)?;
        Ok((draft, POINTWISE_PORTS))
    }
}

const POINTWISE_PORTS: &[Name] = &[
    CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
    CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
    CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
    CUDNN_ATTR_OPERATION_POINTWISE_TDESC,
];
const MATMUL_PORTS: &[Name] = &[
    CUDNN_ATTR_OPERATION_MATMUL_CDESC,
    CUDNN_ATTR_OPERATION_MATMUL_ADESC,
    CUDNN_ATTR_OPERATION_MATMUL_BDESC,
];
const REDUCTION_PORTS: &[Name] =
    &[CUDNN_ATTR_OPERATION_REDUCTION_YDESC, CUDNN_ATTR_OPERATION_REDUCTION_XDESC];
const RESHAPE_PORTS: &[Name] =
    &[CUDNN_ATTR_OPERATION_RESHAPE_YDESC, CUDNN_ATTR_OPERATION_RESHAPE_XDESC];
