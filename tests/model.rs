//! The model's properties that the vectors cannot show.

#[path = "common/models.rs"]
mod models;

use sgtula_core::Accumulation;
use sgtula_cpu::{Cpu, CpuOps};
use sgtula_gpt::ops::{Normed, Pass};
use sgtula_gpt::{Accumulations, Batch, Error, Gradients, Model, Ops, Shape};

use models::{check_decoding, gradients};

/// Odd sizes throughout, with a sliding window and shared key and value heads.
fn shape() -> Shape {
    Shape {
        depth: 3,
        width: 60,
        heads: 6,
        kv_heads: 2,
        context: 201,
        vocabulary: 77,
        window_pattern: "SL".into(),
    }
}

fn ops(threads: usize) -> CpuOps {
    CpuOps::new(Cpu::with_threads(threads).unwrap())
}

#[test]
fn the_thread_count_changes_no_bit() {
    let wide = Shape { width: 192, heads: 4, ..shape() };
    let [one, five] = [1, 5]
        .map(|threads| gradients(&mut ops(threads), wide.clone(), &[4], Accumulations::OVERWRITE));
    assert!(one == five);
}

#[test]
fn micro_batches_add_up_with_the_given_factors() {
    // So many logits that the loss takes the whole batch in several chunks.
    let shape = Shape { vocabulary: 1 << 14, ..shape() };
    let whole = gradients(&mut ops(2), shape.clone(), &[3], Accumulations::OVERWRITE);
    let how = Accumulation { keep: 0.5, gain: 3.0 };
    let pieces = gradients(
        &mut ops(2),
        shape.clone(),
        &[1, 1, 1],
        Accumulations { block_matrices: how, others: how },
    );
    for ((parameter, whole), pieces) in shape.parameters().iter().zip(whole).zip(pieces) {
        assert!(
            whole.iter().any(|gradient| gradient.abs() > 1e-5),
            "{} has no gradient",
            parameter.name
        );
        for (whole, pieces) in whole.into_iter().zip(pieces) {
            assert!(
                (0.125 + 3.0 * whole - pieces).abs() < 1e-6,
                "{}: {whole}, {pieces}",
                parameter.name
            );
        }
    }
}

#[test]
fn micro_batches_are_even_and_shorter_for_a_large_model() {
    let small = Shape { context: 128, ..shape() };
    assert_eq!(
        [0, 1, 16, 17, 64].map(|count| small.micro_batch_sequences(count)),
        [1, 1, 16, 9, 16]
    );
    assert_eq!(Shape { width: 600, ..small.clone() }.micro_batch_sequences(64), 8);
    assert_eq!(Shape { context: 4096, ..small }.micro_batch_sequences(64), 1);
}

#[test]
fn padding_rows_of_the_head_are_accumulated_like_the_rest() {
    let shape = shape();
    let head =
        shape.parameters().iter().position(|parameter| parameter.name == "lm_head.weight").unwrap();
    let padding = shape.vocabulary * shape.width;
    assert!(
        gradients(&mut ops(1), shape, &[1], Accumulations::OVERWRITE)[head][padding..]
            .iter()
            .all(|&g| g == 0.0)
    );
}

#[test]
fn decoding_gives_the_losses_of_the_whole_sequence() {
    check_decoding(&mut ops(2), shape(), &[&[1; 201], &[3, 150, 1, 47]], 2e-5);
}

#[test]
fn the_norm_adds_two_to_the_minus_23() {
    let (ops, shape) = (&mut ops(1), shape());
    let mut input = ops.activations(shape.width).unwrap();
    input.fill(2_f32.powi(-12));
    let mut output =
        Normed { values: ops.activations(shape.width).unwrap(), factors: ops.floats(1).unwrap() };
    ops.norm(Pass { shape: &shape, sequences: 1, start: 0, length: 1 }, &input, &mut output)
        .unwrap();
    assert!(output.values.iter().all(|value| (value - 3_f32.sqrt().recip()).abs() < 1e-6));
}

#[test]
fn initial_weights_are_nanochats() {
    let shape = Shape { width: 192, vocabulary: 256, ..shape() };
    let model = Model::new(&mut ops(1), shape, 1).unwrap();
    let values = |name: &str| {
        let place = model.parameters().iter().position(|parameter| parameter.name.contains(name));
        model.weights()[place.unwrap()].to_vec()
    };
    let unit = 192_f32.sqrt().recip();
    for (name, deviation) in [
        ("wte", 0.8),
        ("lm_head", 0.001),
        ("c_q", unit),
        ("value_embeds", unit),
        ("c_fc", 0.4 * unit),
        ("c_proj", 0.0),
    ] {
        let values = values(name);
        let found =
            (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
        assert!((found - deviation).abs() <= 0.02 * deviation, "{name}: {found}");
    }
    assert_ne!(values("c_k"), values("c_v"));
    assert!(values("ve_gate").iter().all(|value| (0.0..=0.02).contains(value)));
    let scalars =
        ["resid_lambdas", "x0_lambdas", "smear_lambda", "backout_lambda"].map(values).concat();
    let expected = [1.15, 1.1, 1.05, 0.2, 0.125, 0.05, 0.0, 0.2];
    assert!(scalars.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6));
}

#[test]
fn bad_shapes_and_batches_are_refused() {
    let ops = &mut ops(1);
    for bad in [
        Shape { depth: 0, ..shape() },
        Shape { width: 12, ..shape() },
        Shape { heads: 0, ..shape() },
        Shape { heads: 4, ..shape() },
        Shape { kv_heads: 4, ..shape() },
        Shape { window_pattern: "é".into(), ..shape() },
    ] {
        assert!(matches!(Model::new(ops, bad, 0), Err(Error::Invalid(_))));
    }
    let model = Model::new(ops, shape(), 0).unwrap();
    let mut batch = Batch::new(ops, &model, 4).unwrap();
    assert!(model.evaluate(ops, &mut batch).is_err(), "nothing is loaded");
    assert!(
        batch.load(ops, &[0; 6], &[0; 6], 2).is_err()
            && batch.load(ops, &[0; 3], &[0; 3], 2).is_err()
    );
    let error = batch.load(ops, &[0, 1], &[0, 77], 2).unwrap_err();
    assert_eq!(error.to_string(), "token 77 at position 1 is outside the vocabulary of 77");
    batch.load(ops, &[0, 1], &[0, 1], 2).unwrap();
    let other = Model::new(ops, Shape { kv_heads: 3, ..shape() }, 0).unwrap();
    let mut gradients = Gradients::new(ops, &other, &batch).unwrap();
    assert!(model.train(ops, &mut batch, &mut gradients, 1.0, Accumulations::OVERWRITE).is_err());
    assert!(matches!(ops.floats(usize::MAX / 8), Err(Error::OutOfMemory { .. })));
}
