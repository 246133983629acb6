//! The model against PyTorch's losses and gradients, for every `gpt-*.safetensors` in `vectors/`.

#[path = "common/gpt_vectors.rs"]
mod vectors;

use std::io::{self, Write};

use sgtula_cpu::{Cpu, CpuOps, InstructionSet};

#[test]
fn losses_and_gradients_match_every_vector_file() {
    for (name, file) in vectors::files() {
        for set in InstructionSet::NAMES.into_iter().filter_map(InstructionSet::named) {
            let ops = &mut CpuOps::new(Cpu::with_threads(2).unwrap().using(set));
            let used = 100.0 * vectors::check(&file, ops, vectors::share_of_f32_tolerance);
            // Straight to stdout, so that the test harness does not hide it.
            writeln!(io::stdout(), "{name} on {}: {used:.1}% of the tolerance", set.name())
                .unwrap();
        }
    }
}
