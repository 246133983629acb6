//! The CUDA kernels. Those of the steps move values between memory and the core's formulas, and
//! hold no maths of their own. The transformer's are in `training`.

#![cfg_attr(
    target_arch = "nvptx64",
    no_std,
    feature(abi_ptx, asm_experimental_arch, core_intrinsics, link_llvm_intrinsics, stdarch_nvptx),
    allow(internal_features)
)]

#[cfg_attr(target_arch = "nvptx64", path = "intrinsics/ptx.rs")]
#[cfg_attr(not(target_arch = "nvptx64"), path = "intrinsics/host.rs")]
mod intrinsics;

macro_rules! kernels {
    ($($name:expr => $arguments:ty = $body:expr;)*) => {
        $(
            #[cfg(target_arch = "nvptx64")]
            const _: () = {
                /// # Safety
                /// Every address in the arguments must point to what `sgtula_cuda::abi` says.
                #[unsafe(export_name = $name)]
                unsafe extern "ptx-kernel" fn kernel(arguments: $arguments) {
                    $body(&arguments);
                }
            };
        )*

        #[cfg(not(target_arch = "nvptx64"))]
        pub(crate) const ON_HOST: &[$crate::HostKernel] = &[$($crate::HostKernel {
            name: $name,
            arguments_size: size_of::<$arguments>(),
            // SAFETY: as `HostKernel::run` requires of its caller.
            run: |arguments| $body(&unsafe { arguments.cast::<$arguments>().read_unaligned() }),
        }),*];
    };
}

mod chunks;
mod formats;
mod lanes;
mod norm;
mod prepare;
mod random;
mod step;
mod sweep;
mod training;
mod window;

use sgtula_cuda::abi::{
    NormArguments, PrepareArguments, StepArguments, TotalArguments, WriteArguments,
};

#[cfg(not(target_arch = "nvptx64"))]
pub use intrinsics::{HostKernel, MACHINE, Machine};

use window::{AllBf16, AllF32, MixedF32, MixedF64};

/// The `f64`s of a block's shared memory: the three parts of a norm, for each warp.
pub const SHARED_SLOTS: usize = 3 * sgtula_cuda::abi::WARPS as usize;

/// Every kernel, compiled for the host.
#[cfg(not(target_arch = "nvptx64"))]
pub const KERNELS: &[&[HostKernel]] = &[ON_HOST, training::ON_HOST];

kernels! {
    "theopoula_f32" => StepArguments<f32> = step::theopoula::<AllF32>;
    "theopoula_bf16" => StepArguments<f32> = step::theopoula::<AllBf16>;
    "theopoula_mixed" => StepArguments<f32> = step::theopoula::<MixedF32>;
    "theopoula_f64" => StepArguments<f64> = step::theopoula::<MixedF64>;
    "folded_f32" => StepArguments<f32> = step::folded::<AllF32>;
    "folded_mixed" => StepArguments<f32> = step::folded::<MixedF32>;
    "folded_f64" => StepArguments<f64> = step::folded::<MixedF64>;
    "adamw_f32" => StepArguments<f32> = step::adamw::<AllF32>;
    "adamw_bf16" => StepArguments<f32> = step::adamw::<AllBf16>;
    "adamw_mixed" => StepArguments<f32> = step::adamw::<MixedF32>;
    "adamw_f64" => StepArguments<f64> = step::adamw::<MixedF64>;
    "langevin_f32" => StepArguments<f32> = step::langevin::<AllF32>;
    "langevin_bf16" => StepArguments<f32> = step::langevin::<AllBf16>;
    "langevin_mixed" => StepArguments<f32> = step::langevin::<MixedF32>;
    "langevin_f64" => StepArguments<f64> = step::langevin::<MixedF64>;
    "norm_f32" => NormArguments = norm::partial_sums::<AllF32>;
    "norm_bf16" => NormArguments = norm::partial_sums::<AllBf16>;
    "norm_mixed" => NormArguments = norm::partial_sums::<MixedF32>;
    "norm_f64" => NormArguments = norm::partial_sums::<MixedF64>;
    "norm_total" => TotalArguments = norm::write_total;
    "prepare_f32" => PrepareArguments = prepare::prepare::<f32>;
    "prepare_f64" => PrepareArguments = prepare::prepare::<f64>;
    "write_entries" => WriteArguments = chunks::write_entries;
}
