//! The two compute types, and the vector loops compiled for each.
//!
//! The loops are large, and generic code is compiled by whichever crate uses it. Going through
//! these plain impls compiles them once, here, and not in every crate that takes a step.

use fearless_simd::Simd;
use sgtula_core::{
    AdamWKernel, CoordinatewiseDrift, Error, FoldedKernel, Kernel, LangevinKernel, NormKernel,
    Real, SquaredNorm, StepKey, TheoPouLaKernel, UniformDrift, UntamedDrift,
};

use super::chain::Method;
use super::kernel::{sum_share, update_share};
use super::shares::Share;
use super::{Gradients, NoiseStream, Tensor, packed};
use crate::instruction_set::{InstructionSet, vectorised};
use crate::vector::{F32s, F64s, Vector};

/// The type that a call computes in, and that its full-precision buffers have: `f32` or `f64`.
pub trait Compute:
    Loops
    + Update<TheoPouLaKernel<Self>, 1, 1>
    + Update<FoldedKernel<Self>, 0, 1>
    + Update<AdamWKernel<Self>, 1, 2>
    + Update<LangevinKernel<Self, UniformDrift<Self>>, 1, 0>
    + Update<LangevinKernel<Self, CoordinatewiseDrift<Self>>, 1, 0>
    + Update<LangevinKernel<Self, UntamedDrift<Self>>, 1, 0>
{
}

pub trait Loops: Real {
    type Vector<S: Simd>: Vector<S, Scalar = Self>;

    /// The gradients themselves, if they already have this type.
    fn unconverted<'a>(gradients: Gradients<'a>) -> Option<&'a [Self]>;

    /// [`packed::update_front`], which only `f32` has.
    #[inline(always)]
    fn update_packed<S: Simd, const G: usize, const N: usize>(
        _simd: S,
        _kernel: &impl Kernel<Self>,
        _key: StepKey,
        _tensor: &mut Tensor<'_, Self, G, N>,
    ) -> (usize, usize) {
        (0, 0)
    }

    fn sum(
        set: InstructionSet,
        kernel: &NormKernel,
        share: Share<'_, '_, Self, 1, 0>,
    ) -> SquaredNorm;
    fn step_chain(
        noise: &mut NoiseStream,
        method: &Method<Self>,
        position: &mut [Self],
        subgradient: &[Self],
    ) -> Result<usize, Error>;
}

pub trait Update<K, const G: usize, const S: usize>: Sized {
    fn update(
        set: InstructionSet,
        kernel: &K,
        key: StepKey,
        share: Share<'_, '_, Self, G, S>,
    ) -> usize;
}

macro_rules! impl_update {
    ($type:ty: $($kernel:ty, $g:literal, $s:literal;)*) => {$(
        impl Update<$kernel, $g, $s> for $type {
            #[inline(never)]
            fn update(set: InstructionSet, kernel: &$kernel, key: StepKey, share: Share<'_, '_, Self, $g, $s>) -> usize {
                vectorised!(set, |simd| update_share(simd, kernel, key, share))
            }
        }
    )*};
}

macro_rules! impl_compute {
    ($type:ty, $variant:ident, $vector:ident $(, $extra:item)?) => {
        impl Compute for $type {}

        impl Loops for $type {
            type Vector<S: Simd> = $vector<S>;

            $($extra)?

            #[inline(always)]
            fn unconverted<'a>(gradients: Gradients<'a>) -> Option<&'a [Self]> {
                if let Gradients::$variant(values) = gradients { Some(values) } else { None }
            }

            #[inline(never)]
            fn sum(
                set: InstructionSet,
                kernel: &NormKernel,
                share: Share<'_, '_, Self, 1, 0>,
            ) -> SquaredNorm {
                vectorised!(set, |simd| sum_share(simd, kernel, share))
            }

            #[inline(never)]
            fn step_chain(
                noise: &mut NoiseStream,
                method: &Method<Self>,
                x: &mut [Self],
                h: &[Self],
            ) -> Result<usize, Error> {
                noise.advance(method, x, h)
            }
        }

        impl_update! {
            $type:
            TheoPouLaKernel<$type>, 1, 1;
            FoldedKernel<$type>, 0, 1;
            AdamWKernel<$type>, 1, 2;
            LangevinKernel<$type, UniformDrift<$type>>, 1, 0;
            LangevinKernel<$type, CoordinatewiseDrift<$type>>, 1, 0;
            LangevinKernel<$type, UntamedDrift<$type>>, 1, 0;
        }
    };
}

impl_compute!(
    f32,
    F32,
    F32s,
    #[inline(always)]
    fn update_packed<S: Simd, const G: usize, const N: usize>(
        simd: S,
        kernel: &impl Kernel<f32>,
        key: StepKey,
        tensor: &mut Tensor<'_, f32, G, N>,
    ) -> (usize, usize) {
        packed::update_front(simd, kernel, key, tensor)
    }
);
impl_compute!(f64, F64, F64s);
