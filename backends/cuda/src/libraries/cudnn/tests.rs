//! Has the real cuDNN compile our graphs for an H100 that is only described to it.
//!
//! Install `nvidia-cudnn-cu13` and `nvidia-cuda-nvrtc` with pip. Put `nvidia/cudnn/lib`,
//! `nvidia/cu13/lib` and a `libcuda.so.1` (the toolkit's stub will do) in `LD_LIBRARY_PATH`. Then
//! run `cargo test -p sgtula-cuda --features gpt --lib cudnn -- --ignored`.

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR;

use super::descriptor::Draft;
use super::graph::Graph;
use super::plan::{compile, heuristics, recommended};
use super::{AttentionSizes, SquaredReluSizes};
use crate::Error;

const H100: &str = r#"{
    "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
    "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
    "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32,
    "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
    "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
    "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800, "totalGlobalMem": 85017493504,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
    "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]
}"#;

/// Compiles the best engine, and returns the bytes that it wants beside the scratch tensors.
fn engine_bytes(graph: Graph) -> Result<usize, Error> {
    let device = Draft::new(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)?
        .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, H100.as_bytes())?
        .finish()?;
    let question = heuristics(graph.describe()?)?;
    let best = &recommended(question.link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &device)?)?[0];
    match compile(best) {
        // The stub refuses the last step, which is to load the compiled kernel.
        Err(error) if !error.to_string().contains("cuLibraryLoadData") => Err(error),
        _ => Ok(best.integer(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE)? as usize),
    }
}

const TYPICAL: AttentionSizes = AttentionSizes {
    sequences: 16,
    length: 2048,
    heads: 12,
    kv_heads: 12,
    head_dim: 128,
    window: 2048,
};

#[test]
#[ignore = "needs cuDNN"]
fn attention_compiles_and_never_stores_its_scores() {
    let grouped = AttentionSizes { kv_heads: 4, ..TYPICAL };
    let odd = AttentionSizes { length: 1001, head_dim: 40, window: 7, ..grouped };
    for sizes in [TYPICAL, AttentionSizes { window: 512, ..TYPICAL }, grouped, odd] {
        let scores = sizes.sequences * sizes.heads * sizes.length.pow(2);
        for graph in [sizes.forward(), sizes.backward()] {
            let bytes = engine_bytes(graph).unwrap_or_else(|error| panic!("{sizes:?}: {error}"));
            assert!(bytes < scores, "{sizes:?} wants {bytes} bytes");
        }
    }
}

#[test]
#[ignore = "needs cuDNN"]
fn the_squared_relu_compiles_and_never_stores_its_input() {
    let sizes = SquaredReluSizes { rows: 32768, width: 1536, hidden_width: 6144 };
    for graph in [sizes.forward(), sizes.backward()] {
        assert!(engine_bytes(graph).unwrap() < sizes.rows * sizes.hidden_width);
    }
}

#[test]
#[ignore = "needs cuDNN"]
fn a_refusal_gives_its_reason() {
    let error = engine_bytes(AttentionSizes { head_dim: 100, ..TYPICAL }.forward()).unwrap_err();
    assert!(error.to_string().contains("multiple of 8"), "{error}");
}
