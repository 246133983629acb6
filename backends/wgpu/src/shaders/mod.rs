//! The WGSL that steps and chains share, and the core's kernels as it reads them.

use std::mem::transmute_copy;

use sgtula_core::noise::{CounterKey, Dither};
use sgtula_core::{
    AdamWKernel, CoordinatewiseDrift, Error, FoldedKernel, Langevin, LangevinKernel, Scheme,
    TheoPouLaKernel, UntamedDrift,
};

/// In a workgroup that steps a tensor or adds something up. Every device allows this many.
pub(crate) const THREADS: u32 = 256;

/// Every formula. The shader that takes them in must declare `plan.zero`.
pub(crate) fn formulas(device: &wgpu::Device, scheme: Scheme) -> String {
    let product = match device.features().contains(wgpu::Features::SHADER_INT64) {
        true => include_str!("product_64.wgsl"),
        false => include_str!("product_32.wgsl"),
    };
    let scheme = match scheme {
        Scheme::Uniform => "UNIFORM",
        Scheme::Coordinatewise => "COORDINATEWISE",
        Scheme::Untamed => "UNTAMED",
    };
    [
        &format!("const THREADS = {THREADS}u;\nconst SCHEME = {scheme};\n"),
        include_str!("values.wgsl"),
        product,
        include_str!("noise.wgsl"),
        include_str!("optimisers.wgsl"),
        include_str!("langevin.wgsl"),
        include_str!("workgroup_sum.wgsl"),
    ]
    .concat()
}

/// Room for any kernel in a uniform buffer.
pub(crate) type KernelWords = [u32; 12];

/// One of the core's `repr(C)` structs, whose `N` fields are all `f32` or `u32`.
pub(crate) trait ToWords<const N: usize>: Copy {
    fn to_words(&self) -> [u32; N];
}

macro_rules! impl_words {
    ($($type:ty: $len:literal),*) => {$(
        impl ToWords<$len> for $type {
            #[allow(unsafe_code)]
            fn to_words(&self) -> [u32; $len] {
                const { assert!(size_of::<Self>() == 4 * $len, "the WGSL expects other fields") };
                // SAFETY: the sizes are equal, and fields of four bytes each leave no padding.
                unsafe { transmute_copy(self) }
            }
        }
    )*};
}

impl_words!(
    TheoPouLaKernel<f32>: 9,
    FoldedKernel<f32>: 8,
    AdamWKernel<f32>: 8,
    LangevinKernel<f32, CoordinatewiseDrift<f32>>: 7,
    LangevinKernel<f32, UntamedDrift<f32>>: 3,
    CounterKey: 4,
    Dither: 2
);

/// `words`, and then zeros.
pub(crate) fn padded<const N: usize>(words: &[u32]) -> [u32; N] {
    std::array::from_fn(|index| words.get(index).copied().unwrap_or(0))
}

/// The `LangevinKernel` of langevin.wgsl, which serves every scheme.
pub(crate) fn langevin_kernel(settings: &Langevin) -> Result<KernelWords, Error> {
    let settings = settings.cast::<f32>();
    let (tamed, untamed) = (settings.coordinatewise_kernel()?, settings.untamed_kernel()?);
    Ok(padded(&[&tamed.to_words()[..], &untamed.to_words()[..2]].concat()))
}
