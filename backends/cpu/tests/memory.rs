//! The estimate of training's memory against what is allocated. It is alone in its process, so
//! that no other test's allocations count.

use std::alloc::System;

use sgtula_cpu::{AdamW, Cpu, CpuOps, StepKey, TrainingLoad};
use sgtula_gpt::ops::{Rule, Updated};
use sgtula_gpt::{Accumulations, Batch, Gradients, Model, Ops, Shape};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn the_estimate_is_within_a_twentieth_of_what_a_step_holds() {
    let [depth, width, heads, kv_heads, context, vocabulary] = [3, 96, 4, 2, 500, 960];
    let window_pattern = "L".into();
    let shape = Shape { depth, width, heads, kv_heads, context, vocabulary, window_pattern };
    // Every row of the tables is touched, so all that is allocated is in use.
    let tokens: Vec<i32> = (0..1000).map(|index| index % 960).collect();
    let (rule, region) = (Rule::AdamW(AdamW::default()), Region::new(ALLOCATOR));

    let ops = &mut CpuOps::new(Cpu::single_threaded());
    let mut model = Model::new(ops, shape.clone(), 0).unwrap();
    let mut batch = Batch::new(ops, &model, tokens.len()).unwrap();
    let mut gradients = Gradients::new(ops, &model, &batch).unwrap();
    batch.load(ops, &tokens, &tokens, shape.context).unwrap();
    let pending = model.train(ops, &mut batch, &mut gradients, 1.0, Accumulations::OVERWRITE);
    pending.unwrap().backward(ops, |_, _, _| Ok(())).unwrap();
    let mut states = Vec::new();
    for ((parameter, weights), gradient) in model.weights_mut().zip(&mut gradients.buffers) {
        let state = states.push_mut([(); 2].map(|()| ops.floats(parameter.size()).unwrap()));
        let updated = Updated { parameter, weights, gradient, state };
        ops.update(&rule, StepKey::at(0), [updated].into_iter()).unwrap();
    }

    let held = region.change().bytes_allocated - region.change().bytes_deallocated;
    let load =
        TrainingLoad { shape: &shape, micro_batch_sequences: 2, step_tokens: 1000, threads: 1 };
    let estimate = load.peak_bytes(|_| rule);
    assert!(estimate.abs_diff(held as u64) < estimate / 20, "{estimate} estimated, {held} held");
}
