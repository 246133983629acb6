//! Flags, presets and TOML files.

use std::fs;

use serde_json::Value;

use crate::{Workplace, text};

fn plan(arguments: &str) -> Value {
    Workplace::with("").json(&format!("train --dry-run {arguments}"))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-3, "{found} is not {expected}");
}

#[test]
fn the_presets_are_the_papers_runs() {
    // From depth 12 to 24 the batch doubles, and the counted parameters go from 135.3 to 780.1 million.
    let deep = (24, 1536, 12, 7812, 1 << 20, 2_f64.sqrt(), 135.267 / 780.142);
    let shallow = (12, 768, 6, 5000, 1 << 19, 1.0, 1.0);
    for (name, size, optimizer, rate, warmup, decay, last, beta1) in [
        ("d12-muon-karpathy", shallow, "muon", 0.02, 40, 0.15, 0.05, 0.9),
        ("d12-muon", shallow, "muon", 0.008, 40, 0.15, 0.05, 0.9),
        ("d12-adamw-karpathy", shallow, "adamw", 3e-4, 40, 0.15, 0.05, 0.8),
        ("d12-adamw", shallow, "adamw", 2e-3, 40, 0.15, 0.05, 0.8),
        ("d12-theopoula-i", shallow, "theopoula", 0.01, 120, 0.1, 0.05, 0.82),
        ("d12-theopoula-ii", shallow, "theopoula", 0.01, 80, 0.15, 0.1, 0.82),
        ("d24-muon", deep, "muon", 0.02, 40, 0.15, 0.05, 0.9),
        ("d24-adamw", deep, "adamw", 1.8e-3, 50, 0.15, 0.05, 0.8),
        ("d24-theopoula", deep, "theopoula", 7e-3, 120, 0.18, 0.1, 0.82),
    ] {
        let (depth, width, heads, steps, batch, by_batch, by_size) = size;
        let plan = plan(&format!("--preset {name}"));
        let shape = ["n_layer", "n_embd", "n_head", "sequence_len", "vocab_size"]
            .map(|key| &plan["shape"][key]);
        assert_eq!(shape, [depth, width, heads, 2048, 65_536], "{name}");
        assert_eq!(
            ["steps", "batch_tokens", "warmup_steps"].map(|key| &plan[key]),
            [steps, batch, warmup],
            "{name}"
        );
        assert!(
            plan["optimizer"] == optimizer
                && plan["final_fraction"] == last
                && plan["beta1"] == beta1,
            "{name}"
        );
        assert_near(&plan["rate"], rate * by_batch);
        assert_near(&plan["weight_decay"], decay * by_batch * by_size);
    }
}

#[test]
fn the_depth_carries_a_preset_to_another_size() {
    assert_eq!(
        plan("--preset d12-muon-karpathy --depth 24 --tokens-per-parameter 10.5"),
        plan("--preset d24-muon")
    );
    let small = plan("--preset d24-adamw --depth 5");
    assert_eq!(
        [&small["shape"]["n_embd"], &small["shape"]["n_head"], &small["batch_tokens"]],
        [384, 3, 1 << 18]
    );
    assert_near(&small["rate"], 1.8e-3 / 2_f64.sqrt());
}

#[test]
fn at_the_papers_scale_the_defaults_are_the_papers_values() {
    for (depth, batch) in [(12, 1 << 19), (24, 1 << 20)] {
        let plan = plan(&format!("--depth {depth} --context 2048 --batch-tokens {batch}"));
        assert_near(&plan["rate"], 0.01);
        assert_near(&plan["beta1"], 0.82);
    }
}

#[test]
fn a_dry_run_writes_nothing_and_counts_what_folding_saves() {
    let place = Workplace::with("");
    let memory = |flags| {
        place.json(&format!("train --dry-run --preset d24-theopoula --out run {flags}"))["memory_bytes"].as_f64().unwrap()
    };
    assert_near(&(memory("--no-fold") - memory("")).into(), 4.0 * 24.0 * 12.0 * 1536.0 * 1536.0);
    assert_eq!(fs::read_dir(place.path(".")).unwrap().count(), 1);
}

#[test]
fn the_default_head_width_is_the_widest_that_gives_two_heads() {
    for (flags, heads) in [("", 2), ("--depth 5", 3), ("--width 96", 3), ("--width 64", 2)] {
        assert_eq!(plan(flags)["shape"]["n_head"], heads, "{flags}");
    }
}

#[test]
fn a_toml_file_gives_what_flags_would_and_flags_override_it() {
    let place = Workplace::with(text());
    let file = "data = '../text.txt'\nwidth = 32\ncontext = 16\nbatch-tokens = 128\nsteps = 9\n\
                optimizer = 'muon'\nweight_decay = 1\ntokenizer = 'bytes'\nout = 'here'";
    place.write("settings/run.toml", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    let expected = place.train("--steps 4 --optimizer muon --weight-decay 1");
    assert_eq!(
        place.json("train --config settings/run.toml --steps 4")["val_bpb"],
        expected["val_bpb"]
    );
    assert!(place.path("settings/here/model.safetensors").exists());

    for (content, cause) in [
        ("depth = 2\nwidht = 64", "line 2"),
        ("widht = 64", "unknown field `widht`"),
        ("[model]\ndepth = 2", "unknown field `model`"),
        ("depth = 'deep'", "bad.toml"),
        ("data = 3", "a list of paths"),
        ("rate = nan", "rate"),
        ("preset = 'd13'", "not a preset"),
    ] {
        place.write("bad.toml", content);
        place.assert_refused("train --config bad.toml", cause);
    }
}

#[test]
fn bad_settings_are_refused_by_cause() {
    let place = Workplace::with(text());
    for (arguments, cause) in [
        ("--depth 0", "depth"),
        ("--depth 18446744073709551615", "depth"),
        ("--width 0", "width"),
        ("--width 100 --head-dim 64", "whole number of heads"),
        ("--width 30 --head-dim 15", "even"),
        ("--kv-heads 0", "kv_heads"),
        ("--context 0", "context"),
        ("--batch-tokens 0 --tokens-per-parameter 1", "batch_tokens"),
        ("--batch-tokens 1000", "multiple of the context"),
        ("--micro-batch-tokens 100", "micro_batch_tokens"),
        ("--steps 0", "steps"),
        ("--steps 18446744073709551615", "steps"),
        ("--tokens-per-parameter inf", "tokens_per_parameter"),
        ("--warmup-steps 501", "warmup_steps"),
        ("--final-fraction 2", "final_fraction"),
        ("--threads 0", "threads"),
        ("--backend cpu --precision bf16", "need --backend cuda"),
        ("--backend cpu --device 0", "need --backend cuda"),
        ("--rate nan", "rate"),
        ("--beta1 1", "beta1"),
        ("--final-beta1 0.9 --optimizer muon", "final_beta1"),
        ("--weight-decay -1", "weight_decay"),
        ("--validation-tokens 0", "validation_tokens"),
        ("--preset d12-muon --optimizer adamw", "preset is for Muon"),
        ("--preset d12-muon --depth 2", "needs --tokenizer"),
        ("--depth 1000", "GB of memory"),
        ("--resume", "needs --out"),
        ("--context 16 --out text.txt", "cannot write"),
    ] {
        place.assert_refused(&format!("train text.txt {arguments}"), cause);
    }
}
