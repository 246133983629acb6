//! The command on CUDA. This program needs no files but `sgtula`, so it can travel to a GPU's
//! machine, and run there with `--include-ignored --skip stand_in`.

#![cfg(feature = "cuda")]

#[path = "train/workplace.rs"]
mod workplace;

use std::process::{Child, Stdio};

use serde_json::Value;

use workplace::{GENTLE, Workplace, text};

const VARIABLES: [(&str, &str); 0] = [];
/// Three sequences a step keep the stand-in quick, and do not divide evenly.
const TINY: &str = "train text.txt --width 32 --context 16 --batch-tokens 48 \
    --validation-tokens 48 --sample-tokens 4";
const F32: &str = "--backend cuda --precision f32";
/// Blocks that did not learn at all would be off by 1e-2 after 20 steps.
const F32_TOLERANCE: f64 = 3e-4;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

impl Workplace {
    /// A run of [`TINY`] with a slow start, in place of any other in its directory.
    #[track_caller]
    fn tiny(&self, flags: &str) -> Value {
        self.json(&format!("{TINY} {GENTLE} --overwrite {flags}"))
    }

    /// One rank, with the variables that torchrun would give it.
    fn start_rank(&self, [rank, count]: [usize; 2], port: u16, arguments: &str) -> Child {
        let mut command = self.command(arguments);
        for (name, value) in [("RANK", rank), ("LOCAL_RANK", rank), ("WORLD_SIZE", count)] {
            command.env(name, value.to_string());
        }
        command.env("MASTER_ADDR", "127.0.0.1").env("SGTULA_PORT", port.to_string());
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// What it printed.
#[track_caller]
fn assert_ends_with(child: Child, code: i32) -> String {
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    printed
}

#[track_caller]
fn assert_follows_the_cpu(optimiser: &str) {
    let place = Workplace::with(text());
    let flags = format!("--stop-at 20 --micro-batch-tokens 32 --optimizer {optimiser}");
    place.tiny(&format!("{flags} --backend cpu --out whole"));
    let losses: Vec<_> =
        place.metrics("whole").iter().filter_map(|line| line["val_loss"].as_f64()).collect();
    assert!(losses[4] < losses[0] - 0.5, "it must learn enough to tell: {losses:?}");
    for (precision, tolerance) in [("f32", F32_TOLERANCE), ("bf16", 5e-3)] {
        let summary =
            place.tiny(&format!("{flags} --backend cuda --precision {precision} --out run"));
        assert!(summary["backend"] == "cuda" && summary["precision"] == precision, "{summary}");
        place.assert_runs_agree(tolerance);
    }
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn theopoula_follows_the_cpu_folded_or_not() {
    assert_follows_the_cpu("theopoula");
    assert_follows_the_cpu("theopoula --no-fold");
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn adamw_follows_the_cpu() {
    assert_follows_the_cpu("adamw");
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn muon_follows_the_cpu() {
    assert_follows_the_cpu("muon");
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn a_checkpoint_goes_from_the_cpu_to_cuda_and_back() {
    let place = Workplace::with(text());
    place.tiny("--backend cpu --out whole --stop-at 15");
    place.tiny("--backend cpu --out run --stop-at 6");
    assert_eq!(
        place.json(&format!("train --resume --out run {F32} --stop-at 10"))["backend"],
        "cuda"
    );
    place.json("train --resume --out run --backend cpu --stop-at 15");
    place.assert_runs_agree(F32_TOLERANCE);
    // Flags that a CPU would refuse do not stay with the run.
    place.json("train --resume --out run --backend cuda --precision bf16 --device 0 --stop-at 16");
    place.json("train --resume --out run --backend cpu --stop-at 17");
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn with_plain_attention_a_resumed_run_and_one_nccl_rank_have_the_bits_of_a_lone_unbroken_one() {
    let place = Workplace::with(text());
    let arguments = format!("{TINY} --steps 4 --validate-every 2 --backend cuda --attention plain");
    assert_eq!(place.json(&format!("{arguments} --out whole"))["attention"], "plain");
    place.json(&format!("{arguments} --out run --stop-at 1"));
    assert_ends_with(place.start_rank([0, 1], free_port(), "train --resume --out run"), 0);
    place.assert_runs_agree(0.0);
    assert!(place.bytes("whole/model.safetensors") == place.bytes("run/model.safetensors"));
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn eval_and_generate_agree_with_the_cpu() {
    let place = Workplace::with(text());
    let trained = place.train("--backend cpu --steps 150 --validation-tokens 48 --out run");
    for (flags, tolerance) in [(F32, F32_TOLERANCE), ("--backend cuda", 2e-2)] {
        let found = place.json(&format!("eval run {flags}"));
        assert!(
            (number(&found["val_bpb"]) - number(&trained["val_bpb"])).abs() < tolerance,
            "{found}"
        );
        let written =
            place.json(&format!("generate run --prompt the --temperature 0 --tokens 20 {flags}"));
        assert_eq!(written["text"], " café's menu.\nLine ");
    }
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn compare_gives_the_run_that_train_would() {
    let place = Workplace::with(text());
    let flags = format!("{} --steps 2 {F32}", TINY.strip_prefix("train").unwrap());
    let entries =
        place.json(&format!("compare {flags} --of theopoula,adamw --seeds 1"))["entries"].take();
    assert_eq!(entries[1]["runs"][0]["backend"], "cuda");
    assert_eq!(
        entries[1]["val_bpb"],
        place.json(&format!("train {flags} --optimizer adamw"))["val_bpb"]
    );
}

#[test]
#[ignore = "needs a GPU, or the stand-in driver"]
fn what_cannot_run_is_refused_at_once() {
    let place = Workplace::with(text());
    place.assert_refused("train --backend cuda --depth 200", "of GPU memory");
    place.assert_refused("train --backend cuda --depth 200", "one sequence at a time");
    place.assert_refused("train --backend cuda --device 999", "no CUDA device 999");
}

/// It has two devices of 16 GiB.
mod stand_in {
    use super::*;

    const FREE_BYTES: f64 = (16_u64 << 30) as f64;

    #[test]
    #[ignore = "needs the stand-in driver"]
    fn auto_does_not_take_it_for_a_gpu() {
        let place = Workplace::with(text());
        assert_eq!(place.tiny("--stop-at 1")["backend"], "cpu");
        place.assert_refused("train --precision bf16", "only --backend cuda");
    }

    #[test]
    #[ignore = "needs the stand-in driver"]
    fn the_micro_batch_is_the_largest_even_one_that_fits() {
        let place = Workplace::with("");
        let plan = |flags: &str| place.json(&format!("train --dry-run --backend cuda {flags}"));
        // 1000 sequences go in two halves, not in 512 and 488.
        assert_eq!(plan("--batch-tokens 128000")["micro_batch_tokens"], 64_000);

        let picked = plan("--preset d12-theopoula-i");
        let sequences = picked["micro_batch_tokens"].as_u64().unwrap() / 2048;
        let in_fewer_passes = 256_u64.div_ceil(256_u64.div_ceil(sequences) - 1) * 2048;
        let larger =
            plan(&format!("--preset d12-theopoula-i --micro-batch-tokens {in_fewer_passes}"));
        let [picked_bytes, larger_bytes] =
            [&picked, &larger].map(|plan| number(&plan["gpu_memory_bytes"]));
        assert!(picked_bytes <= 0.9 * FREE_BYTES && larger_bytes > 0.9 * FREE_BYTES, "{picked}");
        assert!(number(&picked["memory_bytes"]) < 1e9, "the host holds no model: {picked}");
    }

    fn start_two(place: &Workplace, arguments: &str) -> [Child; 2] {
        let port = free_port();
        [0, 1].map(|rank| place.start_rank([rank, 2], port, arguments))
    }

    #[test]
    #[ignore = "needs the stand-in driver"]
    fn two_nccl_ranks_give_the_result_of_one() {
        for flags in ["", "--no-fold --micro-batch-tokens 16"] {
            let place = Workplace::with(text());
            place.tiny(&format!("--backend cpu --stop-at 10 --out whole {flags}"));
            let arguments = format!("{TINY} {GENTLE} {F32} --stop-at 10 --out run {flags}");
            let [first, second] =
                start_two(&place, &arguments).map(|rank| assert_ends_with(rank, 0));
            assert!(first.contains("each of 2 ranks"), "{first}");
            // A rank says only what may be true of it alone.
            assert_eq!(second, "not using fused attention: cuDNN has no fused attention in f32\n");
            place.assert_runs_agree(F32_TOLERANCE);
        }
    }

    #[test]
    #[ignore = "needs the stand-in driver"]
    fn a_killed_nccl_rank_ends_the_other_and_the_run_resumes() {
        let place = Workplace::with(text());
        let flags = "--steps 100000 --warmup-steps 100 --validate-every 0";
        let arguments = format!("{TINY} {flags} {F32} --checkpoint-every 1 --out run");
        let [mut first, mut second] = start_two(&place, &arguments);
        place.wait_for_lines(&mut first, 3);
        second.kill().and_then(|()| second.wait()).unwrap();
        assert!(assert_ends_with(first, 1).contains("is kept"));

        let stop = place.metrics("run").len() + 2;
        let resumed = start_two(&place, &format!("train --resume --out run --stop-at {stop}"));
        assert!(resumed.map(|rank| assert_ends_with(rank, 0))[0].contains("resuming after"));
        place.json(&format!("{TINY} {flags} --backend cpu --stop-at {stop} --out whole"));
        place.assert_runs_agree(F32_TOLERANCE);
    }
}
