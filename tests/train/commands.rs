//! `eval`, `generate`, `tokenizer` and `compare`.

use std::fs;

use serde_json::{Value, json};

use crate::{SMALL, Workplace, stored, text};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// One task, which a model of `text()` can do and an untrained one cannot.
pub fn write_bundle(place: &Workplace) {
    let task = "icl_tasks:\n- label: menu\n  dataset_uri: menu.jsonl\n  num_fewshot: [0]\n  icl_task_type: language_modeling\n";
    place.write("bundle/core.yaml", task);
    place.write("bundle/eval_meta_data.csv", "Eval Task,Random baseline\nmenu,20\n");
    let items = [("1 of", "the"), ("the café's", "menu"), ("2 of", "ours")];
    let lines = items.map(|(context, continuation)| {
        json!({ "context": context, "continuation": continuation }).to_string()
    });
    place.write("bundle/eval_data/menu.jsonl", lines.join("\n"));
}

#[test]
fn eval_repeats_the_runs_figure_at_any_batch_size() {
    let place = Workplace::with(text());
    let trained = place.train("--steps 30 --out run");
    assert_eq!(place.json("eval run")["val_bpb"], trained["val_bpb"]);
    for batch in [1, 48, 100, 4096] {
        let found = place.json(&format!(
            "eval run/model.safetensors text.txt --held-out --batch-tokens {batch}"
        ));
        assert!((number(&found["val_bpb"]) - number(&trained["val_bpb"])).abs() < 1e-6, "{batch}");
        assert_eq!(found["val_bytes"], trained["val_bytes"]);
    }
    assert_eq!(place.json("eval run text.txt")["val_bytes"], text().len());
    let shorter = place.json("train --resume --out run --validation-tokens 50");
    assert!(
        shorter["val_bpb"] != trained["val_bpb"]
            && shorter["val_bpb"] == place.json("eval run")["val_bpb"]
    );
    place.assert_refused("eval run/model.safetensors", "name the data");
    place.assert_refused("eval .", "has no model.safetensors");
    place.write("text.txt", text() + "More.\n");
    place.assert_refused("eval run", "other data");
}

#[test]
fn core_is_scored_by_train_and_by_eval_alike() {
    let place = Workplace::with(text());
    write_bundle(&place);
    let trained = place.train("--steps 150 --out run --core bundle");
    assert!((number(&trained["core"]) - (2.0 / 3.0 - 0.2) / 0.8).abs() < 1e-9, "{trained}");
    assert_eq!(place.json("eval run --core bundle")["tasks"], trained["tasks"]);
    assert_eq!(place.json("eval run --core bundle --core-items 1")["tasks"][0]["items"], 1);
    assert_eq!(place.metrics("run").last().unwrap()["core"], trained["core"]);
}

#[test]
fn generate_continues_a_prompt_past_the_context() {
    let place = Workplace::with(text());
    let trained = place.train("--steps 150 --out run");
    let written = |flags: &str| {
        place.json(&format!("generate run {flags}"))["text"].as_str().unwrap().to_owned()
    };
    assert_eq!(written(""), trained["sample"]);
    let greedy = written("--prompt the --temperature 0 --tokens 90");
    assert!(
        greedy.starts_with(" café's menu.\nLine ") && greedy.matches("menu").count() >= 3,
        "{greedy}"
    );
    assert_eq!(written("--prompt the --temperature 9 --top-k 1 --tokens 90"), greedy);
    assert_ne!(written("--temperature 3"), written("--temperature 3 --seed 1"));
    assert!(
        written(&format!("--prompt {}.caf --temperature 0", "x".repeat(99))).starts_with("é's")
    );
    place.assert_refused("generate run --temperature -1", "temperature");
    place.assert_refused("generate run --top-k 0", "top_k");
}

#[test]
fn a_trained_tokenizer_travels_with_its_model() {
    let place = Workplace::with(text() + &"Heldout ".repeat(40));
    assert_eq!(place.json("tokenizer text.txt --vocabulary 285")["vocabulary"], 285);
    assert!(
        place.text("tokenizer.json").contains("menu")
            && !place.text("tokenizer.json").contains("Held")
    );
    place.assert_refused("tokenizer text.txt", "already exists");
    place.assert_refused("tokenizer text.txt --vocabulary 9 --overwrite", "vocabulary");
    assert_eq!(place.json("tokenizer text.txt --most-bytes 50 --out short.json")["bytes"], 50);

    place.write("text.txt", text());
    let untrained = place.train("--tokenizer tokenizer.json --steps 150 --out run --stop-at 0");
    assert_eq!(untrained["steps"], 0);
    fs::remove_file(place.path("tokenizer.json")).unwrap();
    // A model that knows nothing spends log₂(285) bits on each token, whatever its length.
    let blank = place.json("eval run text.txt");
    let expected = 285_f64.log2() * number(&blank["val_tokens"]) / text().len() as f64;
    assert!((number(&blank["val_bpb"]) / expected - 1.0).abs() < 2e-3 && expected < 4.0, "{blank}");
    place.json("train --resume --out run");
    let written = place.json("generate run --prompt Line --temperature 0 --tokens 30");
    assert!(written["text"].as_str().unwrap().contains("of the café's menu.\n"), "{written}");
}

#[test]
#[ignore = "needs GPT-2's tokenizer.json at the path in GPT2_TOKENIZER"]
fn gpt2_tokens_are_learnt_from_a_shard_of_llm_cs() {
    let place = Workplace::with("");
    fs::copy(std::env::var("GPT2_TOKENIZER").unwrap(), place.path("gpt2.json")).unwrap();
    // "Hello world!", and the end of a text.
    let tokens = [15_496_u16, 995, 0, 50_256].repeat(500);
    let mut shard: Vec<u8> = [20_240_520, 1, 2000].into_iter().flat_map(i32::to_le_bytes).collect();
    shard.resize(1024, 0);
    shard.extend(tokens.into_iter().flat_map(u16::to_le_bytes));
    place.write("shard.bin", shard);
    place.assert_refused("train shard.bin --context 16", "--tokenizer");
    place.json(&format!("train shard.bin --tokenizer gpt2.json {SMALL} --steps 60 --out run"));
    let written = place.json("generate run --prompt Hello --temperature 0 --tokens 2");
    assert_eq!(written["text"], " world!");
}

#[test]
fn compare_gives_each_optimiser_the_run_that_train_would() {
    let place = Workplace::with(text());
    write_bundle(&place);
    let arguments =
        format!("compare text.txt {SMALL} --steps 8 --seeds 2 --seed 5 --core bundle --out all");
    let entries = place.json(&arguments)["entries"].take();
    let report = place.text("all/report.html");
    for (at, name) in ["muon", "adamw", "theopoula"].into_iter().enumerate() {
        let alone = [5, 6].map(|seed| {
            number(&place.train(&format!("--steps 8 --optimizer {name} --seed {seed}"))["val_bpb"])
        });
        let mean = (alone[0] + alone[1]) / 2.0;
        assert!(
            entries[at]["name"] == name
                && entries[at]["val_bpb"] == mean
                && entries[at]["core"].is_f64()
        );
        assert!(
            report.contains(&format!("{mean:.4}"))
                && place.path(&format!("all/{name}-seed-6/report.html")).exists()
        );
    }
    place.assert_refused(&arguments, "already exists");
    fs::remove_dir_all(place.path("all/adamw-seed-6")).unwrap();
    assert_eq!(
        place.json("compare --resume --out all")["entries"][1]["val_bpb"],
        entries[1]["val_bpb"]
    );
}

/// The figures are those of the comparison that wrote the file, on the built-in text.
#[test]
fn a_stored_comparison_still_resumes() {
    let place = Workplace::with("");
    place.write("all/comparison.json", stored("comparison-1.json"));
    let entries = place.json("compare --resume --out all")["entries"].take();
    for (at, (name, bits)) in [("muon", 6.921197), ("tuned", 6.930773)].into_iter().enumerate() {
        assert!(entries[at]["name"] == name && place.path(&format!("all/{name}-seed-4")).exists());
        assert!((number(&entries[at]["val_bpb"]) - bits).abs() < 1e-3, "{}", entries[at]);
    }
}

#[test]
fn compare_replaces_only_what_it_may() {
    let place = Workplace::with(text());
    place.write("all/report.html", "mine");
    let arguments = format!("compare text.txt {SMALL} --seeds 1 --of muon,adamw --out all");
    place.assert_refused(&format!("{arguments} --resume"), "already exists");
    place.json(&format!("{arguments} --steps 2 --overwrite"));
    // The new comparison stops at its first run, and must by then have cleared the second.
    let mut again = place.command(&format!("{arguments} --steps 100000 --overwrite"));
    let mut child = again.stderr(std::process::Stdio::null()).spawn().unwrap();
    while !place.text("all/comparison.json").contains("100000") {
        assert!(child.try_wait().unwrap().is_none());
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let plans = place.json("compare --resume --out all --dry-run");
    assert_eq!([0, 1].map(|at| &plans["entries"][at]["plan"]["steps"]), [100_000; 2]);
}

#[test]
fn compare_takes_files_and_presets_and_outlasts_a_diverged_run() {
    let place = Workplace::with(text());
    place.write("wild.toml", "rate = 1e6\nweight_decay = 0");
    let shared =
        format!("compare text.txt {SMALL} --steps 60 --seeds 1 --tokenizer bytes --depth 2");
    let entries =
        place.json_with_code(&format!("{shared} --of wild.toml,d12-adamw"), 3)["entries"].take();
    assert!(entries[0]["runs"][0]["status"] == "diverged" && entries[0]["val_bpb"].is_null());
    assert!(entries[1]["plan"]["optimizer"] == "adamw" && entries[1]["val_bpb"].is_f64());

    place.write("own.toml", "seed = 3");
    for (flags, cause) in [
        ("--of own.toml", "must share"),
        ("--of muon,muon", "same name"),
        ("--of sgd", "--of takes"),
        ("--rate 0.1", "belongs to one entry"),
    ] {
        place.assert_refused(&format!("{shared} {flags}"), cause);
    }
}
