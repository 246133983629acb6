//! What a run learns, and from what.

use std::fs;

use serde_json::json;

use crate::{Workplace, text};

fn bits_per_byte(content: impl AsRef<[u8]>, arguments: &str) -> f64 {
    Workplace::with(content).train(arguments)["val_bpb"].as_f64().unwrap()
}

#[test]
fn without_arguments_it_learns_the_built_in_text_and_keeps_the_results() {
    let place = Workplace::with(text());
    let summary = place.json("train --steps 40");
    let metrics = place.metrics("runs/1");
    let losses: Vec<f64> = metrics.iter().filter_map(|line| line["val_bpb"].as_f64()).collect();
    assert!(losses.len() == 11 && losses[0] > 7.9 && losses[10] < 5.0, "{losses:?}");
    assert_eq!(summary["val_bpb"], losses[10]);
    assert_eq!(metrics.iter().filter(|line| line["loss"].is_f64()).count(), 40);
    assert!(summary["val_bytes"].as_u64().unwrap() >= 10_000, "a tenth of 100 kB");
    assert!(summary["tokens_per_second"].as_f64().unwrap() > 0.0);
    assert!(summary["sample"].as_str().unwrap().len() >= 400);
    assert!(place.text("runs/1/report.html").contains(&format!("{:.4} bits per byte", losses[10])));
    assert_eq!(place.train("--steps 1")["out"], "runs/2");
}

/// Each line repeats five letters, so predicting it takes attention.
fn echoes() -> String {
    let line = |number: u64| {
        let bits = number.wrapping_mul(number).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let word: String =
            (0..5).map(|at| char::from(b'a' + (bits >> (40 + 4 * at) & 15) as u8)).collect();
        word.repeat(3) + "\n"
    };
    (0..2000).map(line).collect()
}

#[test]
fn each_optimiser_trains_the_blocks() {
    let run = |flags| bits_per_byte(echoes(), &format!("--steps 400 {flags}"));
    let frozen = run("--rate 1e-12");
    for flags in ["", "--no-fold", "--optimizer adamw", "--optimizer muon"] {
        let trained = run(flags);
        assert!(trained < frozen - 0.5, "{flags}: {trained} against {frozen} with frozen blocks");
    }
}

impl Workplace {
    /// AdamW turns a gradient that is all rounding into a full step, so the weights hardly move here.
    pub const BARELY_MOVING: &str =
        "--steps 1000000 --warmup-steps 1000000 --validate-every 0 --stop-at 3 --overwrite";

    fn momenta(&self, run: &str) -> [Vec<f32>; 3] {
        let file = self.bytes(&format!("{run}/checkpoint.safetensors"));
        let tensors = safetensors::SafeTensors::deserialize(&file).unwrap();
        ["transformer.h.0.mlp.c_proj", "transformer.wte", "lm_head"].map(|name| {
            let tensor = tensors.tensor(&format!("optimizer.{name}.weight.momentum")).unwrap();
            tensor.data().as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
        })
    }

    #[track_caller]
    pub fn assert_same_momenta(&self, first: &str, second: &str) {
        for (whole, parts) in self.momenta(first).iter().zip(self.momenta(second)) {
            let error: f32 = whole.iter().zip(parts).map(|(a, b)| (a - b).powi(2)).sum();
            let share = (error / whole.iter().map(|a| a * a).sum::<f32>()).sqrt();
            assert!(share < 1e-4, "{second} against {first}: {share}");
        }
    }
}

#[test]
fn folding_and_micro_batches_change_only_rounding() {
    let place = Workplace::with(text());
    for optimiser in ["theopoula", "adamw", "muon"] {
        let common = format!("{} --optimizer {optimiser}", Workplace::BARELY_MOVING);
        place.train(&format!("{common} --out {optimiser}"));
        for (run, flags) in [
            ("parts", "--micro-batch-tokens 48"),
            ("unfolded", "--micro-batch-tokens 16 --no-fold"),
        ] {
            place.train(&format!("{common} {flags} --out {run}"));
            place.assert_same_momenta(optimiser, run);
        }
    }
}

#[test]
fn every_setting_of_the_optimiser_has_an_effect() {
    let run = |flags| bits_per_byte(text(), &format!("--steps 10 {flags}"));
    let usual = run("");
    for flags in [
        "--rate 0.003",
        "--beta1 0.1",
        "--final-beta1 0.95",
        "--weight-decay 2",
        "--warmup-steps 0",
        "--decay linear",
        "--final-fraction 1",
        "--kv-heads 1",
    ] {
        assert_ne!(run(flags), usual, "{flags}");
    }
}

#[test]
fn the_seed_decides_the_result_and_the_thread_count_does_not() {
    let [one, three, reseeded] = ["--threads 1", "--threads 3", "--seed 1"]
        .map(|flags| bits_per_byte(text(), &format!("--steps 10 {flags}")));
    assert!(one == three && one != reseeded);
}

#[test]
fn the_last_tenth_is_never_trained_on() {
    let content = "ab".repeat(900) + &"xy".repeat(99) + "x\n";
    assert!(bits_per_byte(content, "--steps 60") > 8.0);
}

#[test]
fn text_saved_on_any_system_gives_the_same_result() {
    let clean = bits_per_byte(text(), "--steps 3");
    let windows = format!("\u{feff}{}", text().replace('\n', "\r\n"));
    for variant in [windows, text().replace('\n', "\r"), text().trim_end().into()] {
        assert_eq!(bits_per_byte(variant, "--steps 3"), clean);
    }
}

#[test]
fn bad_files_are_refused_by_name_and_leave_nothing_behind() {
    for content in [&b""[..], b"one\ncaf\xe9\n", b"p\0l\0a\0i\0n\0"] {
        Workplace::with(content).assert_refused("train text.txt", "text.txt");
    }
    let place = Workplace::with("short\n");
    place.assert_refused("train text.txt", "too ");
    place.assert_refused("train missing.txt", "missing.txt");
    place.assert_refused("train text.txt --tokenizer missing.json", "missing.json");
    place.assert_refused("train --core missing", "missing");
    assert_eq!(fs::read_dir(place.path(".")).unwrap().count(), 1);
}

#[test]
fn the_shortest_context_works() {
    let arguments = "train text.txt --context 1 --batch-tokens 8 --steps 2";
    assert!(Workplace::with("é".repeat(20)).json(arguments)["val_bpb"].is_f64());
}

#[test]
fn documents_are_learnt_with_their_ends() {
    let place = Workplace::with("");
    let records = (0..3000)
        .map(|at| format!("{}\n", json!({ "body": if at % 2 == 0 { "yes" } else { "never" } })));
    place.write("data.jsonl", records.collect::<String>());
    place.json(&format!(
        "train data.jsonl --text-field body {} --steps 150 --out run",
        crate::SMALL
    ));
    assert_eq!(place.json("generate run --prompt n --temperature 0")["text"], "ever");
}

#[test]
fn the_text_reaches_neither_the_terminal_nor_the_report_as_code() {
    let place = Workplace::with("\u{1b}[2J\u{9b}<b>".repeat(200));
    let output = place.run(&format!("train text.txt {} --steps 60 --out run", crate::SMALL));
    let (shown, report) =
        (String::from_utf8(output.stdout).unwrap(), place.text("run/report.html"));
    assert!(shown.contains("\u{fffd}[2J") && !shown.contains(['\u{1b}', '\u{9b}']));
    assert!(report.contains("&lt;b&gt;") && !report.contains("<b>") && !report.contains("<script"));
    let written = String::from_utf8(place.run("generate run").stdout).unwrap();
    assert!(written.contains("\u{fffd}[2J") && !written.contains(['\u{1b}', '\u{9b}']));
}
