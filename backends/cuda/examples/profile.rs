//! Where a training step's time goes, kernel by kernel, at one of the paper's depths.
//!
//! Usage: profile DEPTH SEQUENCES [plain]

use std::error::Error;
use std::time::{Duration, Instant};

use sgtula_core::noise::CounterKey;
use sgtula_core::{AdamW, StepKey, TheoPouLa};
use sgtula_cuda::{Buffer, Cuda, CudaOps, Precision};
use sgtula_gpt::ops::{Rule, Updated};
use sgtula_gpt::{Accumulations, Batch, Gradients, Group, Model, Ops, Shape};

/// Long enough for the GPU's clock to settle at its power limit.
const TIMED: Duration = Duration::from_secs(1);

fn uniforms(len: usize) -> impl Iterator<Item = f32> {
    let key = CounterKey::new(StepKey::default());
    (0..)
        .flat_map(move |block| key.words(block, 0))
        .take(len)
        .map(|word| word as f32 / 2_f32.powi(32))
}

fn rule_of(group: Group) -> Rule {
    match group {
        Group::BlockMatrices => {
            Rule::FoldedTheoPouLa(TheoPouLa { step_size: 1e-4, ..TheoPouLa::default() })
        }
        _ => Rule::AdamW(AdamW { step_size: 1e-4, ..AdamW::default() }),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [depth, sequences, rest @ ..] = &arguments[..] else {
        Err("usage: profile DEPTH SEQUENCES [plain]")?
    };
    let (depth, sequences): (usize, usize) = (depth.parse()?, sequences.parse()?);
    let (heads, context, vocabulary) = (depth.div_ceil(2), 2048, 65536);
    let shape = Shape {
        depth,
        width: 128 * heads,
        heads,
        kv_heads: heads,
        context,
        vocabulary,
        window_pattern: "L".into(),
    };

    let cuda = Cuda::open(0)?;
    let (free, ops) = (cuda.free_memory()?, &mut CudaOps::new(&cuda, Precision::Bf16)?);
    if rest.is_empty() {
        println!("Attention: {:?}.", ops.prepare_attention(&shape, sequences)?);
    }
    // The model's own start has zeros, on which a GPU draws less power and runs faster.
    let bound = (3.0 / shape.width as f32).sqrt();
    let pattern: Vec<_> = uniforms(1_000_003).map(|value| bound * (2.0 * value - 1.0)).collect();
    let mut model = Model::with_weights(ops, shape.clone(), |parameter, values| {
        values.chunks_mut(pattern.len()).for_each(|run| run.copy_from_slice(&pattern[..run.len()]));
        if parameter.group == Group::ResidualScales {
            values.fill(1.0);
        }
        Ok::<_, sgtula_gpt::Error>(())
    })?;
    let rows = sequences * context;
    let mut batch = Batch::new(ops, &model, rows)?;
    let mut gradients = Gradients::new(ops, &model, &batch)?;
    let mut states: Vec<Vec<Buffer<f32>>> = Vec::new();
    for parameter in model.parameters() {
        let buffers = 0..rule_of(parameter.group).state_buffers();
        states.push(buffers.map(|_| ops.floats(parameter.size())).collect::<Result<_, _>>()?);
    }
    // Zipf's law.
    let tokens: Vec<_> =
        uniforms(rows + 1).map(|value| (vocabulary as f32).powf(value) as i32 - 1).collect();

    let mut passes = |ops: &mut CudaOps, count: u32| {
        let mut accumulations = Accumulations::OVERWRITE;
        for _ in 0..count {
            batch.load(ops, &tokens[..rows], &tokens[1..], context)?;
            let pending =
                model.train(ops, &mut batch, &mut gradients, 1.0 / rows as f32, accumulations)?;
            pending.backward(ops, |_, _, _| Ok(()))?;
            accumulations = accumulations.continued();
        }
        for group in Group::ALL {
            let all = model.weights_mut().zip(&mut gradients.buffers).zip(&mut states);
            let members = all.filter_map(|(((parameter, weights), gradient), state)| {
                (parameter.group == group).then_some(Updated {
                    parameter,
                    weights,
                    gradient,
                    state,
                })
            });
            ops.update(&rule_of(group), StepKey::default(), members)?;
        }
        assert_eq!(ops.take_skipped()?, 0, "some gradients are not finite");
        Ok::<_, sgtula_gpt::Error>(())
    };
    let mut seconds_per_pass = |ops: &mut CudaOps, count| {
        let start = Instant::now();
        passes(ops, count).map(|()| start.elapsed().as_secs_f64() / f64::from(count))
    };
    seconds_per_pass(ops, 1)?;
    let count = (TIMED.as_secs_f64() / seconds_per_pass(ops, 1)?).ceil() as u32;
    let speed = rows as f64 / seconds_per_pass(ops, count)?;
    let profile = ops.profile(|ops| passes(ops, count))?;

    let gigabytes = [
        (free - cuda.free_memory()?) as u64,
        CudaOps::peak_bytes(Precision::Bf16, &shape, rows, &rule_of),
    ];
    let [used, expected] = gigabytes.map(|bytes| bytes as f64 / 1e9);
    println!("Depth {depth}, a step of {count} × {rows} tokens: {speed:.0} a second.");
    println!("It holds {used:.2} GB, against an estimate of {expected:.2}.\n");
    println!("| work | calls | µs each | share |\n|---|--:|--:|--:|");
    let total: Duration = profile.iter().map(|spent| spent.time).sum();
    for spent in profile {
        let (each, share) = (
            1e6 * spent.time.as_secs_f64() / spent.calls as f64,
            spent.time.div_duration_f64(total),
        );
        println!("| {} | {} | {each:.0} | {:.2}% |", spent.name, spent.calls, 100.0 * share);
    }
    Ok(())
}
