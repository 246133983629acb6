//! The transformer on CUDA, against PyTorch's vectors and against the CPU.

#[path = "../../../../common/models.rs"]
mod models;
#[path = "../../../../common/gpt_vectors.rs"]
mod vectors;

use sgtula_core::{Accumulation, AdamW, CounterNoise, Noise, StepKey, TheoPouLa};
use sgtula_cpu::{Cpu, CpuOps};
use sgtula_cuda::{AttentionPath, CudaOps, Precision, Stream};
use sgtula_gpt::ops::{Muon, Rule, Updated};
use sgtula_gpt::{Accumulations, Batch, Gradients, Group, Ops, Shape};

use super::stand_in::{Costs, costs_of};
use super::{Outcome, Test, assert_refused, tests};
use models::{check_decoding, gradients, random_model, tokens};

tests![
    vectors_in_f32,
    vectors_in_bf16,
    odd_shapes_have_the_cpus_gradients,
    decoding_gives_the_losses_of_the_whole_sequence,
    every_rule_steps_as_on_the_cpu,
    muon_skips_a_matrix_whose_gradient_is_not_finite,
    attention_is_fused_only_if_cudnn_agrees,
    a_later_step_neither_allocates_nor_waits,
    short_buffers_and_stray_tokens_are_refused,
];

/// These would take too long to emulate, or need the real cuDNN.
pub const ON_HARDWARE: &[Test] = &[
    ("a_large_model_has_the_cpus_gradients", a_large_model_has_the_cpus_gradients),
    ("plain_attention_repeats_bit_for_bit", plain_attention_repeats_bit_for_bit),
    ("a_loss_in_chunks_is_that_of_its_parts", a_loss_in_chunks_is_that_of_its_parts),
];

/// Each value is rounded to 8 bits many times on its way through the layers and back.
const BF16_TOLERANCE: f32 = 0.05;
/// A learned scalar's gradient is one sum, whose terms may happen to cancel. So its error is
/// measured against at least this.
const SCALAR_FLOOR: f32 = 0.05;

fn shape([width, heads, kv_heads]: [usize; 3], context: usize, vocabulary: usize) -> Shape {
    Shape { depth: 2, width, heads, kv_heads, context, vocabulary, window_pattern: "SL".into() }
}

fn cpu() -> CpuOps {
    CpuOps::new(Cpu::with_threads(2).unwrap())
}

fn length(values: impl Iterator<Item = f32>) -> f32 {
    values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32
}

fn relative_error(found: &[f32], expected: &[f32], floor: f32) -> f32 {
    assert_eq!(found.len(), expected.len());
    let errors = found.iter().zip(expected).map(|(found, expected)| found - expected);
    length(errors) / length(expected.iter().copied()).max(floor)
}

fn assert_gradients_close(
    shape: &Shape,
    found: &[Vec<f32>],
    expected: &[Vec<f32>],
    tolerance: f32,
) {
    for ((parameter, found), expected) in shape.parameters().iter().zip(found).zip(expected) {
        let floor = if parameter.dimensions.len() == 1 { SCALAR_FLOOR } else { 0.0 };
        let error = relative_error(found, expected, floor);
        assert!(error <= tolerance, "{} is off by {error} in {shape:?}", parameter.name);
    }
}

fn check_vectors(
    stream: &Stream,
    precision: Precision,
    share: fn(&[f32], &[f32]) -> f32,
) -> Outcome {
    for (name, file) in vectors::files() {
        let used = vectors::check(&file, &mut CudaOps::new(stream.cuda(), precision)?, share);
        println!("{name} in {precision:?}: {:.1}% of the tolerance", 100.0 * used);
    }
    Ok(())
}

fn vectors_in_f32(stream: &Stream) -> Outcome {
    check_vectors(stream, Precision::F32, vectors::share_of_f32_tolerance)
}

fn vectors_in_bf16(stream: &Stream) -> Outcome {
    check_vectors(stream, Precision::Bf16, |found, expected| {
        relative_error(found, expected, if found.len() < 8 { SCALAR_FLOOR } else { 0.0 })
            / BF16_TOLERANCE
    })
}

fn odd_shapes_have_the_cpus_gradients(stream: &Stream) -> Outcome {
    let how = Accumulation { keep: 0.001, gain: 3.0 };
    for (shape, pieces) in [
        // Nothing is aligned, and the batch of attention's products changes from sequences to heads.
        (shape([30, 3, 1], 19, 77), &[2, 1][..]),
        // Each token has many pieces of rows, there are two tiles of queries, and a window.
        (shape([32, 2, 2], 261, 3), &[1]),
        // A table's row has two strips, and a lane has several runs of a head.
        (shape([264, 2, 1], 3, 5), &[1]),
        // A row of logits has two parts.
        (shape([24, 1, 1], 2, 3100), &[1]),
    ] {
        let first = Accumulations { block_matrices: how, others: how };
        let found = gradients(
            &mut CudaOps::new(stream.cuda(), Precision::F32)?,
            shape.clone(),
            pieces,
            first,
        );
        assert_gradients_close(
            &shape,
            &found,
            &gradients(&mut cpu(), shape.clone(), pieces, first),
            1e-4,
        );
    }
    Ok(())
}

fn a_large_model_has_the_cpus_gradients(stream: &Stream) -> Outcome {
    let (shape, first) = (shape([1024, 8, 4], 640, 5000), Accumulations::OVERWRITE);
    // The second micro-batch is smaller than the one that cuDNN was prepared for.
    let expected = gradients(&mut cpu(), shape.clone(), &[2, 1], first);
    for (precision, fused) in
        [(Precision::F32, false), (Precision::Bf16, false), (Precision::Bf16, true)]
    {
        let ops = &mut CudaOps::new(stream.cuda(), precision)?;
        if fused {
            let path = ops.prepare_attention(&shape, 2)?;
            assert!(matches!(path, AttentionPath::Fused { .. }), "{path:?}");
        }
        let tolerance = if precision == Precision::F32 { 1e-4 } else { BF16_TOLERANCE };
        assert_gradients_close(
            &shape,
            &gradients(ops, shape.clone(), &[2, 1], first),
            &expected,
            tolerance,
        );
    }
    Ok(())
}

fn plain_attention_repeats_bit_for_bit(stream: &Stream) -> Outcome {
    let run = || {
        let ops = &mut CudaOps::new(stream.cuda(), Precision::Bf16).unwrap();
        gradients(ops, shape([256, 2, 2], 1024, 50), &[8, 8], Accumulations::OVERWRITE)
    };
    assert!(run() == run());
    Ok(())
}

fn a_loss_in_chunks_is_that_of_its_parts(stream: &Stream) -> Outcome {
    let (ops, shape) =
        (&mut CudaOps::new(stream.cuda(), Precision::F32)?, shape([32, 1, 1], 999, 1 << 18));
    let [whole, parts] = [&[5][..], &[1; 5]]
        .map(|pieces| gradients(ops, shape.clone(), pieces, Accumulations::OVERWRITE));
    assert_gradients_close(&shape, &whole, &parts, 1e-4);
    Ok(())
}

fn decoding_gives_the_losses_of_the_whole_sequence(stream: &Stream) -> Outcome {
    let ways: &[&[usize]] = &[&[1, 1, 130, 1, 7]];
    check_decoding(
        &mut CudaOps::new(stream.cuda(), Precision::F32)?,
        shape([24, 2, 1], 140, 77),
        ways,
        2e-5,
    );
    let ops = &mut CudaOps::new(stream.cuda(), Precision::Bf16)?;
    check_decoding(ops, shape([32, 2, 2], 9, 77), &[&[1, 5, 1, 2]], 0.05);
    Ok(())
}

/// The block matrices' weights after two steps on fixed gradients, the coordinates skipped, and
/// the losses that the model then has, which come from the weights' copies.
fn stepped<O: Ops>(ops: &mut O, rule: &Rule, first_gradient: f32) -> (Vec<f32>, u64, Vec<f32>) {
    let shape = Shape { depth: 1, ..shape([24, 2, 1], 4, 7) };
    let mut model = random_model(ops, shape.clone());
    let matrices =
        model.weights_mut().filter(|(parameter, _)| parameter.group == Group::BlockMatrices);
    let mut group: Vec<_> = matrices
        .map(|(parameter, weights)| {
            let buffers = (0..=rule.state_buffers()).map(|_| ops.floats(parameter.size()).unwrap());
            (parameter, weights, buffers.collect::<Vec<_>>())
        })
        .collect();
    for step in 0..2 {
        for (parameter, _, buffers) in &mut group {
            let mut gradient = vec![0.0; parameter.size()];
            CounterNoise::new(StepKey::at(step)).fill(&mut gradient);
            gradient[0] = first_gradient;
            ops.write_floats(&gradient, &mut buffers[0]).unwrap();
        }
        let members = group.iter_mut().map(|(parameter, weights, buffers)| {
            let (gradient, state) = buffers.split_first_mut().unwrap();
            Updated { parameter, weights: &mut **weights, gradient, state }
        });
        ops.update(rule, StepKey::at(step), members).unwrap();
    }
    let weights = group
        .iter()
        .flat_map(|(_, weights, _)| ops.read_weights(weights).unwrap().into_owned())
        .collect();
    let (mut batch, tokens) = (Batch::new(ops, &model, 4).unwrap(), tokens(4, &shape));
    batch.load(ops, &tokens[..4], &tokens[1..], 4).unwrap();
    model.evaluate(ops, &mut batch).unwrap();
    (weights, ops.take_skipped().unwrap(), batch.read_losses(ops).unwrap())
}

const MUON: Rule = Rule::Muon(Muon { step_size: 0.2, momentum: 0.9, weight_decay: 0.1 });

fn every_rule_steps_as_on_the_cpu(stream: &Stream) -> Outcome {
    let theopoula = TheoPouLa { step_size: 0.05, ..TheoPouLa::default() };
    let adamw = Rule::AdamW(AdamW { step_size: 0.1, ..AdamW::default() });
    for rule in [Rule::FoldedTheoPouLa(theopoula), Rule::TheoPouLa(theopoula), adamw, MUON] {
        let first_gradient = if matches!(rule, Rule::Muon(_)) { 0.5 } else { f32::NAN };
        let (weights, skipped, losses) = stepped(&mut cpu(), &rule, first_gradient);
        for (precision, tolerance) in [(Precision::F32, 1e-4), (Precision::Bf16, BF16_TOLERANCE)] {
            let found =
                stepped(&mut CudaOps::new(stream.cuda(), precision)?, &rule, first_gradient);
            let errors =
                [relative_error(&found.0, &weights, 0.0), relative_error(&found.2, &losses, 0.0)];
            assert!(
                errors.iter().all(|&error| error <= tolerance),
                "{rule:?} in {precision:?}: {errors:?}"
            );
            assert_eq!(found.1, skipped);
        }
    }
    Ok(())
}

fn muon_skips_a_matrix_whose_gradient_is_not_finite(stream: &Stream) -> Outcome {
    let (weights, skipped, _) =
        stepped(&mut CudaOps::new(stream.cuda(), Precision::Bf16)?, &MUON, f32::INFINITY);
    assert_eq!(skipped, 2 * weights.len() as u64);
    assert!(weights == stepped(&mut cpu(), &MUON, f32::INFINITY).0);
    Ok(())
}

fn attention_is_fused_only_if_cudnn_agrees(stream: &Stream) -> Outcome {
    let reason = |precision, shape: Shape| {
        let mut both = [(); 2].map(|()| CudaOps::new(stream.cuda(), precision).unwrap());
        let AttentionPath::Plain { reason } = both[0].prepare_attention(&shape, 2).unwrap() else {
            return String::new();
        };
        let [refused, plain] =
            both.map(|mut ops| gradients(&mut ops, shape.clone(), &[2], Accumulations::OVERWRITE));
        assert!(refused == plain);
        reason
    };
    assert!(reason(Precision::F32, shape([32, 2, 1], 9, 7)).contains("in f32"));
    assert!(reason(Precision::Bf16, shape([24, 2, 1], 9, 7)).contains("a multiple of 8"));
    // The stand-in's cuDNN computes nothing.
    let emulated = stream.cuda().info().name.contains("stand-in");
    let expected =
        if emulated { "cuDNN's queries' gradient is 100.0% off the plain path's" } else { "" };
    assert_eq!(reason(Precision::Bf16, shape([32, 2, 1], 9, 7)), expected);
    Ok(())
}

fn a_later_step_neither_allocates_nor_waits(stream: &Stream) -> Outcome {
    let (ops, shape) =
        (&mut CudaOps::new(stream.cuda(), Precision::Bf16)?, shape([24, 2, 1], 4, 7));
    let (mut model, tokens) = (random_model(ops, shape.clone()), tokens(8, &shape));
    let mut batch = Batch::new(ops, &model, 4).unwrap();
    let mut gradients = Gradients::new(ops, &model, &batch).unwrap();
    let [first, second] = [0, 4].map(|start| {
        let (_, costs) = costs_of(|| {
            batch.load(ops, &tokens[start..][..4], &tokens[start + 1..][..4], 4).unwrap();
            let pending =
                model.train(ops, &mut batch, &mut gradients, 0.25, Accumulations::OVERWRITE);
            pending.unwrap().backward(ops, |_, _, _| Ok(())).unwrap();
            let all = model.weights_mut().zip(&mut gradients.buffers);
            let all = all.map(|((parameter, weights), gradient)| Updated {
                parameter,
                weights,
                gradient,
                state: &mut [],
            });
            ops.update(&Rule::FoldedTheoPouLa(TheoPouLa::default()), StepKey::at(0), all).unwrap();
        });
        assert_eq!(ops.take_skipped().unwrap(), 0);
        costs
    });
    assert!(first.is_none_or(|costs| costs.allocations > 0));
    assert_eq!(second.unwrap_or_default(), Costs::default());
    Ok(())
}

fn short_buffers_and_stray_tokens_are_refused(stream: &Stream) -> Outcome {
    let (ops, shape) =
        (&mut CudaOps::new(stream.cuda(), Precision::Bf16)?, shape([24, 2, 1], 4, 7));
    let model = random_model(ops, shape.clone());
    let table = model.parameters().iter().position(|parameter| parameter.group == Group::Embedding);
    let table = &model.weights()[table.unwrap()];
    let pass = sgtula_gpt::ops::Pass { shape: &shape, sequences: 1, start: 0, length: 4 };
    let mut tokens = ops.tokens(4).unwrap();
    let [mut short, mut whole] = [95, 96].map(|len| ops.activations(len).unwrap());
    assert_refused(ops.look_up(pass, &tokens, table, &mut short), "inside its buffer");
    ops.write_tokens(&[64], &mut tokens, 3).unwrap();
    assert_refused(ops.look_up(pass, &tokens, table, &mut whole), "inside the vocabulary");
    assert_refused(ops.floats(usize::MAX / 8), "out of memory");
    Ok(())
}
