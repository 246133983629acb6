//! The transformer's kernels. No warp waits for another, so there is no barrier or shared memory.

// Each kernel has every variant, even if it touches no activations.
#![allow(clippy::extra_unused_type_parameters)]

// The model's crate needs the standard library, so its constants are shared as a file.
#[path = "../../../../../gpt/src/constants.rs"]
#[allow(dead_code)]
mod constants;
mod gates;
mod muon;
mod rotary;
mod rowwise;
mod softmax;
mod tables;
mod team;

use sgtula_cuda::abi::training::*;

use team::{Bf16, Team};

macro_rules! variants {
    ($($module:ident { $($name:ident($job:ty),)* })*) => {
        kernels! {$($(
            concat!(stringify!($name), "_f32_narrow") => Launch<$job> = variants!($module::$name, f32, 1);
            concat!(stringify!($name), "_f32_wide") => Launch<$job> = variants!($module::$name, f32, WIDE);
            concat!(stringify!($name), "_bf16_narrow") => Launch<$job> = variants!($module::$name, Bf16, 1);
            concat!(stringify!($name), "_bf16_wide") => Launch<$job> = variants!($module::$name, Bf16, WIDE);
        )*)*}
    };
    ($module:ident::$name:ident, $stored:ty, $len:tt) => {
        |launch: &Launch<_>| $module::$name::<$stored, $len>(Team::of(launch.rows), &launch.job)
    };
}

variants! {
    tables {
        look_up(LookUp),
        scatter(Scatter),
        add_up(AddUp),
    }
    rowwise {
        normalise(Normalise),
        normalise_backward(NormaliseBackward),
        blend(Blend),
        blend_and_normalise(BlendAndNormalise),
        blend_and_normalise_backward(BlendAndNormaliseBackward),
        term_backward(TermBackward),
        scale_rows(ScaleRows),
        squared_relu(SquaredRelu),
        squared_relu_backward(SquaredReluBackward),
    }
    rotary {
        rotate(Rotate),
        rotate_backward(RotateBackward),
    }
    gates {
        open_gates(OpenGates),
        gate_inputs_backward(GateInputsBackward),
        gate_weights_backward(GateWeightsBackward),
        smear(Smear),
        smear_backward(SmearBackward),
        add_gated_table(AddGatedTable),
        gated_table_backward(GatedTableBackward),
    }
    softmax {
        softmax(Softmax),
        exponentiate(Exponentiate),
        finish_loss(FinishLoss),
        cap(Cap),
    }
    muon {
        muon_squares(MuonSquares),
        muon_shrink(MuonShrink),
        muon_start(MuonStart),
        muon_finish(MuonFinish),
    }
}
