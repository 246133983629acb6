//! Random models, and passes over them on any backend.

use sgtula_core::{CounterNoise, Noise, StepKey};
use sgtula_gpt::{Accumulations, Batch, Decoder, Error, Gradients, Model, Ops, Shape};

/// Random weights, since the initial ones switch most of the model off.
pub fn random_model<O: Ops>(ops: &mut O, shape: Shape) -> Model<O> {
    let mut noise = CounterNoise::new(StepKey::default());
    Model::with_weights(ops, shape, |parameter, values| {
        let scale = (*parameter.dimensions.last().unwrap() as f32).sqrt().recip();
        values.fill_with(|| scale * noise.normal());
        Ok::<_, Error>(())
    })
    .unwrap()
}

pub fn tokens(len: usize, shape: &Shape) -> Vec<i32> {
    (0..=len).map(|index| (index * index * 7919 % 10_007 % shape.vocabulary) as i32).collect()
}

/// The gradient buffers after adding up `pieces`, each a run of sequences.
pub fn gradients(
    ops: &mut impl Ops,
    shape: Shape,
    pieces: &[usize],
    first: Accumulations,
) -> Vec<Vec<f32>> {
    let length = shape.context;
    let total = pieces.iter().sum::<usize>() * length;
    let tokens = tokens(total, &shape);
    let model = random_model(ops, shape);
    let mut batch = Batch::new(ops, &model, total).unwrap();
    let mut gradients = Gradients::new(ops, &model, &batch).unwrap();
    for (buffer, parameter) in gradients.buffers.iter_mut().zip(model.parameters()) {
        ops.write_floats(&vec![0.25; parameter.size()], buffer).unwrap();
    }
    let (mut start, mut accumulations) = (0, first);
    for sequences in pieces {
        let end = start + sequences * length;
        batch.load(ops, &tokens[start..end], &tokens[start + 1..=end], length).unwrap();
        let pending =
            model.train(ops, &mut batch, &mut gradients, 1.0 / total as f32, accumulations);
        pending.unwrap().backward(ops, |_, _, _| Ok(())).unwrap();
        (start, accumulations) = (end, accumulations.continued());
    }
    let buffers = gradients.buffers.iter().zip(model.parameters());
    buffers.map(|(buffer, parameter)| ops.read_floats(buffer, parameter.size()).unwrap()).collect()
}

/// Decodes a whole context in each of the ways to cut it, and compares with one pass over it.
pub fn check_decoding(ops: &mut impl Ops, shape: Shape, ways: &[&[usize]], tolerance: f32) {
    let (model, tokens) = (random_model(ops, shape.clone()), tokens(shape.context, &shape));
    let mut batch = Batch::new(ops, &model, shape.context).unwrap();
    batch.load(ops, &tokens[..shape.context], &tokens[1..], shape.context).unwrap();
    model.evaluate(ops, &mut batch).unwrap();
    let losses = batch.read_losses(ops).unwrap();

    let mut decoder = Decoder::new(ops, &model).unwrap();
    for &pieces in ways {
        decoder.clear();
        let mut end = 0;
        for len in pieces {
            end += len;
            let logits = decoder.feed(ops, &tokens[end - len..end]).unwrap();
            let loss = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln()
                - logits[tokens[end] as usize];
            assert!(
                (loss - losses[end - 1]).abs() < tolerance,
                "at {end}: {loss}, not {}",
                losses[end - 1]
            );
        }
        assert!(decoder.feed(ops, &[0]).is_err(), "the context is full");
    }
}
