//! The model against PyTorch's losses and gradients, for every `gpt-*.safetensors` in `vectors/`.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use safetensors::SafeTensors;
use sgtula_cpu::{Cpu, CpuOps, InstructionSet};
use sgtula_gpt::{Accumulations, Batch, Error, Gradients, IGNORED, Model, Ops, Shape};

#[test]
fn losses_and_gradients_match_every_vector_file() {
    // The package in `conformance/` builds this file too.
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let directory = above.find_map(|path| path.join("tests/vectors").canonicalize().ok()).unwrap();
    let mut checked = 0;
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with("gpt-") && name.ends_with(".safetensors") {
            for set in InstructionSet::NAMES.into_iter().filter_map(InstructionSet::named) {
                let used =
                    check(&fs::read(&path).unwrap(), Cpu::with_threads(2).unwrap().using(set));
                // Straight to stdout, so that the test harness does not hide it.
                writeln!(
                    io::stdout(),
                    "{name} on {}: {:.1}% of the tolerance",
                    set.name(),
                    100.0 * used
                )
                .unwrap();
            }
            checked += 1;
        }
    }
    assert!(checked > 0, "no vectors were found");
}

/// Returns the largest share of the tolerance that any value used.
fn check(file: &[u8], cpu: Cpu) -> f32 {
    let (_, header) = SafeTensors::read_metadata(file).unwrap();
    let shape: Shape =
        serde_json::from_str(&header.metadata().as_ref().unwrap()["config"]).unwrap();
    let tensors = SafeTensors::deserialize(file).unwrap();
    let words = |name: &str| tensors.tensor(name).unwrap().data().as_chunks::<4>().0.to_vec();
    let floats = |name: &str| words(name).into_iter().map(f32::from_le_bytes).collect::<Vec<_>>();
    let tokens = |name: &str| words(name).into_iter().map(i32::from_le_bytes).collect::<Vec<_>>();

    let ops = &mut CpuOps::new(cpu);
    let model = Model::with_weights(ops, shape, |parameter| {
        let name = format!("weight.{}", parameter.name);
        assert_eq!(tensors.tensor(&name).unwrap().shape(), parameter.dimensions, "{name}");
        Ok::<_, Error>(floats(&name))
    })
    .unwrap();
    let (inputs, targets) = (tokens("inputs"), tokens("targets"));
    let counted = targets.iter().filter(|&&target| target != IGNORED).count() as f32;
    let mut batch = Batch::new(ops, &model, inputs.len()).unwrap();
    batch.load(ops, &inputs, &targets, tensors.tensor("inputs").unwrap().shape()[1]).unwrap();
    let mut gradients = Gradients::new(ops, &model, &batch).unwrap();
    let pending = model
        .train(ops, &mut batch, &mut gradients, 1.0 / counted, Accumulations::OVERWRITE)
        .unwrap();
    let losses = pending.read_losses(ops).unwrap();

    let mut most_used = 0.0_f32;
    let mut compare = |name: &str, found: &[f32]| {
        let expected = floats(name);
        assert_eq!(found.len(), expected.len(), "{name}");
        for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
            let used = (found - expected).abs() / (1e-5 + 1e-4 * expected.abs());
            assert!(used <= 1.0, "{name}[{index}] is {found}, not {expected}");
            most_used = most_used.max(used);
        }
    };
    compare("token_loss", &losses);
    compare("loss", &[(losses.iter().copied().map(f64::from).sum::<f64>() as f32) / counted]);
    // Comparing inside the hook also shows that each gradient is complete when it is announced.
    let mut announced = Vec::new();
    pending
        .backward(ops, |ops, place, buffer| {
            let name = format!("grad.{}", model.parameters()[place].name);
            compare(&name, &ops.read_floats(buffer, model.parameters()[place].size())?);
            announced.push(name);
            Ok(())
        })
        .unwrap();
    let mut in_file: Vec<_> =
        tensors.names().into_iter().filter(|name| name.starts_with("grad.")).collect();
    in_file.sort();
    announced.sort();
    assert_eq!(announced, in_file);
    most_used
}
