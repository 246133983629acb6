//! Criterion benchmarks of a whole training step under each optimiser, on every core.

use criterion::{BenchmarkId, Criterion, Throughput};
use sgtula_cpu::{Cpu, CpuOps};
use sgtula_data::Corpus;
use sgtula_gpt::Shape;
use sgtula_tokenizer::Tokenizer;
use sgtula_trainer::{MatrixOptimiser, Settings, Team, Trainer};

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let text: String = (0..20_000).map(|number: u64| format!("{} ", number * number)).collect();
    let corpus = Corpus::from_text(&text, Tokenizer::bytes()).expect("valid text");
    // With few tokens per step the update is a large part of it, and folding shows.
    for (depth, width, batch_tokens) in [(2, 128, 2048), (8, 768, 128)] {
        let mut group = criterion.benchmark_group(format!("depth {depth}, width {width}"));
        group.throughput(Throughput::Elements(batch_tokens as u64));
        for (name, optimiser, fold) in [
            ("folded", MatrixOptimiser::TheoPouLa, true),
            ("plain", MatrixOptimiser::TheoPouLa, false),
            ("adamw", MatrixOptimiser::AdamW, false),
            ("muon", MatrixOptimiser::Muon, false),
        ] {
            let (vocabulary, window_pattern) = (corpus.tokenizer().vocabulary(), "L".into());
            let shape = Shape {
                depth,
                width,
                heads: 2,
                kv_heads: 2,
                context: 128,
                vocabulary,
                window_pattern,
            };
            let settings = Settings { fold, ..Settings::new(shape, optimiser, batch_tokens, 500) };
            let ops = CpuOps::new(Cpu::with_threads(Cpu::cores()).expect("threads"));
            let mut trainer =
                Trainer::new(ops, Team::alone(), settings, corpus.clone()).expect("valid settings");
            group.bench_function(BenchmarkId::new(name, batch_tokens), |bencher| {
                bencher.iter(|| trainer.step().expect("a finite loss"));
            });
        }
    }
    criterion.final_summary();
}
