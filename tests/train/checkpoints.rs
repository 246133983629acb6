//! Stopping and resuming, and what a run's files survive.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use safetensors::SafeTensors;
use serde_json::Value;

use crate::{SMALL, Workplace, stored, text};

const CHECKPOINT: &str = "run/checkpoint.safetensors";

impl Workplace {
    /// The runs `whole` and `run` must agree in all but their timings.
    #[track_caller]
    fn assert_same_runs(&self) {
        self.assert_runs_agree(0.0);
        assert!(self.bytes("whole/model.safetensors") == self.bytes("run/model.safetensors"));
        self.assert_no_partial_files();
    }

    #[track_caller]
    fn assert_no_partial_files(&self) {
        let mut names =
            fs::read_dir(self.path("run")).unwrap().map(|entry| entry.unwrap().file_name());
        assert!(!names.any(|name| name.to_str().unwrap().ends_with("partial")));
    }

    fn start(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_one() {
    for flags in [
        "",
        "--no-fold --final-beta1 0.9",
        "--optimizer adamw --micro-batch-tokens 48",
        "--optimizer muon",
    ] {
        let place = Workplace::with(text());
        // Long enough to pass the end of an epoch.
        let flags = format!("--steps 50 {flags}");
        let whole = place.train(&format!("{flags} --out whole"));
        assert_eq!(place.train(&format!("{flags} --out run --stop-at 7"))["status"], "stopped");
        assert_eq!(
            place.train(&format!("{flags} --out run --resume --stop-at 20 --threads 3"))["steps"],
            20
        );
        // The checkpoint knows the rest, from any directory. A finished run stays as it is.
        let output =
            place.command("train --resume --out .").current_dir(place.path("run")).output();
        assert!(output.unwrap().status.success());
        let again = place.json("train --resume --out run");
        assert_eq!([&again["val_bpb"], &again["sample"]], [&whole["val_bpb"], &whole["sample"]]);
        place.assert_same_runs();
    }
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_the_same() {
    let place = Workplace::with(text());
    place.train("--steps 60 --out whole");
    // With a checkpoint at every step, most kills land in the middle of one.
    let arguments =
        format!("train text.txt {SMALL} --steps 60 --out run --checkpoint-every 1 --resume");
    for lines in (0..72).step_by(4) {
        let mut child = place.start(&arguments);
        place.wait_for_lines(&mut child, lines);
        std::thread::sleep(Duration::from_micros(137 * lines as u64 % 3000));
        child.kill().unwrap();
        assert!(matches!(child.wait().unwrap().code(), None | Some(0)) || cfg!(windows));
    }
    place.json(&arguments);
    place.assert_same_runs();
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_the_run_and_its_directory_is_its_own_until_then() {
    let place = Workplace::with(text());
    let flags = "--steps 1000000 --validate-every 0";
    let mut child = place.start(&format!("train text.txt {SMALL} {flags} --out run"));
    place.wait_for_lines(&mut child, 5);
    place.assert_refused("train --out run --resume", "another run is using");
    place.assert_refused("train --out run --overwrite", "another run is using");
    std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));

    let steps = place.metrics("run").len();
    assert!(place.text("run/report.html").contains(&format!("checkpoint of step {steps} is kept")));
    place.train(&format!("{flags} --out whole --stop-at {}", steps + 2));
    place.json(&format!("train --resume --out run --stop-at {}", steps + 2));
    assert_eq!(place.json("eval run"), place.json("eval whole"));
}

#[cfg(unix)]
#[test]
fn a_full_disk_keeps_the_previous_checkpoint() {
    let place = Workplace::with(text());
    place.train("--steps 20 --out whole");
    place.train("--steps 20 --out run --stop-at 5 --checkpoint-every 5");
    let before = place.bytes(CHECKPOINT);
    // A limit on file sizes fails a write part way, as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 100; exec \"$0\" train --resume --out run";
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", script, env!("CARGO_BIN_EXE_sgtula")])
        .current_dir(place.path("."))
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.contains(CHECKPOINT), "{message}");
    assert!(message.contains("checkpoint of step 5 is kept") && place.bytes(CHECKPOINT) == before);
    place.assert_no_partial_files();
    place.json("train --resume --out run");
    place.assert_same_runs();
}

#[test]
fn a_run_is_replaced_only_on_request() {
    let place = Workplace::with(text());
    place.assert_refused("train --resume --out run", "nothing to resume");
    place.write("other/metrics.jsonl", "mine");
    place.assert_refused("train text.txt --resume --out other", "has metrics.jsonl");
    place.train("--steps 3 --out run --checkpoint-every 0");
    place.write("run/notes.txt", "mine");
    let model = place.bytes("run/model.safetensors");
    place.assert_refused("train text.txt --out run", "already exists");
    place.assert_refused("train missing.txt --out run --overwrite", "missing.txt");
    fs::remove_file(place.path(CHECKPOINT)).unwrap();
    place.assert_refused("train text.txt --out run --resume", "no checkpoint.safetensors");
    assert!(place.bytes("run/model.safetensors") == model);
    place.train("--steps 9 --out run --overwrite --stop-at 1");
    assert!(!place.path("run/model.safetensors").exists() && place.text("run/notes.txt") == "mine");
}

#[test]
fn a_mismatched_checkpoint_is_refused_by_name() {
    let place = Workplace::with(text());
    place.train("--steps 9 --out run --stop-at 3");
    place.write("other.txt", text().replace("Line 7 ", "Line 8 "));
    place.json("tokenizer text.txt --vocabulary 280");
    let before = place.bytes(CHECKPOINT);
    for (flags, cause) in [
        ("--width 64", "width 32, not 64"),
        ("--steps 10", "steps 9, not 10"),
        ("--optimizer muon", "optimizer \"theopoula\", not \"muon\""),
        ("--seed 4", "seed 0, not 4"),
        ("other.txt", "other data"),
        ("--tokenizer tokenizer.json", "another tokenizer"),
    ] {
        for cause in [cause, CHECKPOINT] {
            place.assert_refused(&format!("train --resume --out run {flags}"), cause);
        }
    }
    assert!(place.bytes(CHECKPOINT) == before);
    fs::rename(place.path("text.txt"), place.path("moved.txt")).unwrap();
    place.json("train moved.txt --resume --out run --depth 2 --no-fold --micro-batch-tokens 32");
}

#[test]
fn a_runs_own_files_do_not_join_the_folder_that_it_trains_on() {
    let place = Workplace::with(text());
    place.write("run.toml", "data = '.'\nsteps = 9");
    place.json(&format!("train --config run.toml {SMALL} --stop-at 3"));
    place.write("run.toml", "data = '.'\nsteps = 9\ncheckpoint_every = 2");
    place.write("train.log", "step 3");
    let resumed = place.json("train --config run.toml --resume --out runs/1");
    assert_eq!(resumed["val_bpb"], place.train("--steps 9")["val_bpb"]);
}

#[test]
fn a_damaged_checkpoint_is_refused_by_name() {
    let place = Workplace::with(text());
    place.train("--steps 9 --out run --stop-at 3");
    let (good, metrics) = (place.bytes(CHECKPOINT), place.metrics("run"));
    let find = |part: &str| {
        good.windows(part.len()).position(|bytes| bytes == part.as_bytes()).unwrap() + part.len()
    };
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    for (content, cause) in [
        (Vec::new(), "cut short"),
        (good[..100].into(), "cut short"),
        (good[..good.len() - 1].into(), "cut short"),
        (text().into(), "not a safetensors file"),
        (flipped(8), "damaged"),
        (flipped(find("\"step\":\"")), "metadata does not match"),
        (flipped(find("\"format_version\":\"")), "format 3"),
        (flipped(good.len() / 4), "does not match its checksum"),
        (flipped(good.len() - 1), "optimizer."),
    ] {
        place.write(CHECKPOINT, &content);
        for cause in [cause, CHECKPOINT] {
            place.assert_refused("train --resume --out run", cause);
        }
        assert!(place.bytes(CHECKPOINT) == content && place.metrics("run") == metrics);
    }
}

#[test]
fn a_diverged_run_says_why_and_keeps_a_state_that_works() {
    for flags in ["--rate 1e6", "--rate 1e6 --optimizer adamw", "--rate 1e6 --optimizer muon"] {
        let place = Workplace::with(text());
        let arguments = format!(
            "train text.txt {SMALL} --steps 200 --weight-decay 0 --checkpoint-every 1 --out run {flags}"
        );
        let summary = place.json_with_code(&arguments, 3);
        assert!(summary["status"] == "diverged" && summary["val_bpb"].is_null(), "{summary}");
        assert!(
            summary["steps"].as_u64().unwrap() < 200
                && !place.path("run/model.safetensors").exists()
        );
        assert!(place.text("run/report.html").contains("diverged at step"));
        assert!(place.json("eval run")["val_bpb"].as_f64().unwrap() < 8.1, "{flags}");
    }
}

/// Spoils the checkpoint's `tensor`, and takes the checksums off so that it still opens.
pub fn write_not_a_number(place: &Workplace, tensor: &str) {
    let mut file = place.bytes(CHECKPOINT);
    let (header_len, index) = SafeTensors::read_metadata(&file).unwrap();
    let start = 8 + header_len + index.info(tensor).unwrap().data_offsets.0;
    file[start..][..4].copy_from_slice(&f32::NAN.to_le_bytes());
    let mut metadata = index.metadata().clone().unwrap();
    metadata.retain(|key, _| !key.contains("checksum"));
    metadata.insert("format_version".into(), "1".into());
    let tensors = SafeTensors::deserialize(&file).unwrap().tensors();
    place.write(CHECKPOINT, safetensors::serialize(tensors, Some(metadata)).unwrap());
}

#[test]
fn a_loss_that_is_not_finite_ends_the_run_at_that_step_and_saves_nothing() {
    let place = Workplace::with(text());
    place.train("--steps 9 --validate-every 0 --micro-batch-tokens 48 --out run --stop-at 2");
    write_not_a_number(&place, "lm_head.weight");
    let before = place.bytes(CHECKPOINT);
    let summary = place.json_with_code("train --resume --out run --checkpoint-every 0", 3);
    assert!(summary["problem"].as_str().unwrap().contains("step 3: the loss is not finite"));
    assert!(place.bytes(CHECKPOINT) == before && place.metrics("run").len() == 2);
}

#[test]
fn a_model_has_nanochats_keys_and_a_checkpoint_adds_the_optimisers() {
    let place = Workplace::with(text());
    place.train("--steps 2 --out run");
    let names = |file: &[u8]| {
        let mut names: Vec<String> =
            SafeTensors::deserialize(file).unwrap().names().into_iter().map(Into::into).collect();
        names.sort();
        names
    };
    let (weights, all) =
        (names(&place.bytes("run/model.safetensors")), names(&place.bytes(CHECKPOINT)));
    assert!(weights.len() == 21 && weights.iter().all(|name| all.contains(name)), "{weights:?}");
    let has = |name: &str| all.iter().any(|found| found == name);
    assert!(has("transformer.wte.weight") && has("optimizer.lm_head.weight.variance"));
    let matrix = "optimizer.transformer.h.1.mlp.c_fc.weight";
    assert!(has(&format!("{matrix}.momentum")) && !has(&format!("{matrix}.variance")));
}

#[test]
fn closed_pipes_lose_neither_the_run_nor_its_weights() {
    let place = Workplace::with(text());
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let mut command = place.command(&format!("train text.txt {SMALL} --steps 3 --out run"));
    assert_eq!(command.stdout(closed()).stderr(closed()).status().unwrap().code(), Some(1));
    assert!(place.path("run/model.safetensors").exists() && place.path("run/report.html").exists());
}

/// The files in tests/vectors were trained on `text()`. The first figure is PyTorch's for those
/// weights, and the second is what the run gave without a break.
#[test]
fn every_stored_format_still_opens() {
    let place = Workplace::with(text());
    let assert_near = |found: Value, expected: f64| {
        assert!((found["val_bpb"].as_f64().unwrap() - expected).abs() < 1e-3, "{found}");
    };
    place.write("old.safetensors", stored("model-1.safetensors"));
    assert_near(place.json("eval old.safetensors text.txt"), 0.590151);
    place.write(CHECKPOINT, stored("checkpoint-2.safetensors"));
    assert_near(place.json("train text.txt --resume --out run"), 1.099245);
}
