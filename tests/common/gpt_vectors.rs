//! PyTorch's losses and gradients in `vectors/gpt-*.safetensors`, for any backend.

use std::{env, fs};

use safetensors::SafeTensors;
use sgtula_gpt::{Accumulations, Batch, Error, Gradients, IGNORED, Model, Ops, Shape};

/// Each file's name and bytes. There is at least one.
pub fn files() -> Vec<(String, Vec<u8>)> {
    let here = env::current_dir().unwrap();
    let entries = here.ancestors().find_map(|path| fs::read_dir(path.join("tests/vectors")).ok());
    let mut files = Vec::new();
    for entry in entries.expect("run this inside the repository") {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with("gpt-") && name.ends_with(".safetensors") {
            files.push((name.into_owned(), fs::read(&path).unwrap()));
        }
    }
    assert!(!files.is_empty(), "no vectors were found");
    files
}

/// The largest share of `f32`'s tolerance that any value uses.
pub fn share_of_f32_tolerance(found: &[f32], expected: &[f32]) -> f32 {
    let share = |(found, expected): (&f32, &f32)| {
        ((found - expected) / (1e-5 + 1e-4 * expected.abs())).abs()
    };
    found.iter().zip(expected).map(share).max_by(f32::total_cmp).unwrap()
}

/// Returns the largest `share_of_tolerance` of any tensor, which must be at most 1.
pub fn check(
    file: &[u8],
    ops: &mut impl Ops,
    share_of_tolerance: fn(&[f32], &[f32]) -> f32,
) -> f32 {
    let (_, header) = SafeTensors::read_metadata(file).unwrap();
    let shape: Shape =
        serde_json::from_str(&header.metadata().as_ref().unwrap()["config"]).unwrap();
    let tensors = SafeTensors::deserialize(file).unwrap();
    let words = |name: &str| tensors.tensor(name).unwrap().data().as_chunks::<4>().0.to_vec();
    let floats = |name: &str| words(name).into_iter().map(f32::from_le_bytes).collect::<Vec<_>>();
    let tokens = |name: &str| words(name).into_iter().map(i32::from_le_bytes).collect::<Vec<_>>();

    let model = Model::with_weights(ops, shape, |parameter, values| {
        let name = format!("weight.{}", parameter.name);
        assert_eq!(tensors.tensor(&name).unwrap().shape(), parameter.dimensions, "{name}");
        values.copy_from_slice(&floats(&name));
        Ok::<_, Error>(())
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
        let used = share_of_tolerance(found, &expected);
        assert!(used <= 1.0, "{name} is off by {used} times the tolerance");
        most_used = most_used.max(used);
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
