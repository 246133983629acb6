//! Damaged and oversized files, under a cap on memory.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::Command;

use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use crate::commands::write_bundle;
use crate::{SMALL, Workplace, stored, text};

const MUTATIONS: u64 = 24;
const CPU: &str = "--backend cpu --threads 1";

impl Workplace {
    /// The exit code and the error, with 1 GB of address space.
    fn run_capped(&self, arguments: &str) -> (Option<i32>, String) {
        let mut shell = Command::new("sh");
        shell.args(["-c", "ulimit -v 1000000; exec \"$0\" \"$@\""]).current_dir(&self.0);
        let command = self.command(arguments);
        let output = shell.arg(command.get_program()).args(command.get_args()).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    }
}

/// Cuts the file short, or changes it within its first 2 kB, where any header is.
fn mutate(mut bytes: Vec<u8>, seed: u64) -> Vec<u8> {
    const PIECES: [&[u8]; 10] = [
        b"",
        b"\0",
        b"\xff\xff\xff\x7f",
        b"99999999999",
        b"1e999",
        b"NaN",
        b"\"",
        b"\r",
        b"[{",
        b"\x1b[2J",
    ];
    let mut random = Pcg32::seed_from_u64(seed);
    let mut below = |end: usize| random.next_u32() as usize % end;
    let (at, piece) = (below(bytes.len().min(2000)), PIECES[below(PIECES.len())]);
    match below(8) {
        0 => bytes.truncate(below(bytes.len())),
        1 | 2 => bytes[at] ^= 1 << below(8),
        3..=5 => bytes[at..].iter_mut().zip(piece).for_each(|(old, new)| *old = *new),
        _ => drop(bytes.splice(at..=at, piece.iter().copied())),
    }
    bytes
}

#[test]
fn a_mutated_file_of_any_kind_is_read_or_else_refused_by_name() {
    let place = Workplace::with(text());
    write_bundle(&place);
    place.write("model.safetensors", stored("model-1.safetensors"));
    place.write("all/comparison.json", stored("comparison-1.json"));
    place.write(
        "a.jsonl",
        "{\"id\": [1, NaN], \"text\": \"caf\\u00e9 \\\"menu\\\"\"}\r\n".repeat(4),
    );
    place.write("a.toml", "data = [\"text.txt\"]\noptimizer = \"muon\" # the best\n");
    let mut shard = [20240520_u32, 1, 40].map(u32::to_le_bytes).concat();
    shard.resize(1024 + 80, 0);
    place.write("a.bin", shard);
    place.json("tokenizer text.txt --vocabulary 270");

    let evaluate = "eval model.safetensors --validation-tokens 32";
    for (name, arguments) in [
        ("a.jsonl", &format!("{evaluate} a.jsonl")[..]),
        ("a.bin", &format!("{evaluate} a.bin")),
        ("bundle/core.yaml", "eval model.safetensors --core bundle"),
        ("bundle/eval_meta_data.csv", "eval model.safetensors --core bundle"),
        ("bundle/eval_data/menu.jsonl", "eval model.safetensors --core bundle"),
        ("model.safetensors", "generate model.safetensors --tokens 2"),
        ("tokenizer.json", "train --dry-run --tokenizer tokenizer.json"),
        ("a.toml", "train --dry-run --config a.toml"),
        ("all/comparison.json", "compare --dry-run --resume --out all"),
    ] {
        let (sound, arguments, mut refusals) = (place.bytes(name), format!("{arguments} {CPU}"), 0);
        assert_eq!(place.run_capped(&arguments).0, Some(0), "{arguments}");
        for seed in 0..MUTATIONS {
            place.write(name, mutate(sound.clone(), seed));
            let (code, message) = place.run_capped(&arguments);
            let is_named = message.contains(name.split('/').next().unwrap());
            let is_sound = code == Some(0) || code == Some(1) && is_named;
            assert!(is_sound && !message.contains('\x1b'), "{name}, seed {seed}: {message}");
            refusals += code.unwrap();
        }
        assert!(refusals > 0, "{name}");
        place.write(name, sound);
    }
}

#[test]
fn what_is_past_a_limit_or_the_memory_is_refused_at_once() {
    let place = Workplace::with(format!("depth = \"{}\"", "x".repeat(100_000)));
    // Holes take no room on the disk.
    for (name, length) in [("a.toml", 17 << 20), ("a.csv", 1 << 30), ("b.csv", 2 << 30)] {
        File::create(place.path(name)).unwrap().set_len(length).unwrap();
    }
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (100000000,), }\n";
    place.write(
        "a.npy",
        [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat(),
    );
    place.write("pointer", "version https://git-lfs.github.com/spec/v1\n");
    for (arguments, cause) in [
        ("train --config a.toml", "limit of 16 MiB"),
        ("train --config text.txt", "expected usize"),
        ("train --backend cpu --depth 24", "at most 1.0 GB"),
        ("train --backend cpu --sample-tokens 2000000", "at most 2^20"),
        ("generate pointer", "git lfs pull"),
        ("sample lasso a.csv", "out of memory"),
        ("sample lasso b.csv", "limit of 1024 MiB"),
        ("sample lasso a.npy", "GB of memory"),
        ("sample deblur --size 4096", "GB of memory"),
        ("sample double-well --dimension 1 --draws 10000000 --out run", "--keep summaries"),
        ("sample double-well --penalty 1 --scad 1e308", "--scad must be"),
        ("sample phase-retrieval --noise 1e90", "--noise"),
        ("bench --size 100Mi", "GB of memory"),
    ] {
        let (code, message) = place.run_capped(arguments);
        let is_refused = code == Some(1) && message.contains(cause) && message.len() < 3000;
        assert!(is_refused, "{arguments}: {message}");
    }
}

#[test]
fn weights_that_are_not_finite_are_named() {
    let place = Workplace::with(text());
    place.train("--steps 2 --out run");
    crate::checkpoints::write_not_a_number(&place, "transformer.wte.weight");
    place.assert_refused("generate run/checkpoint.safetensors", "wte.weight is not finite");
}

#[test]
fn damaged_metrics_do_not_cost_a_run_its_report() {
    let place = Workplace::with(text());
    place.train("--steps 4 --validate-every 0 --out run --stop-at 3");
    let mut steps = place.metrics("run");
    steps[0]["seconds"] = 1e300.into();
    place.write("run/metrics.jsonl", format!("{}\n\0\0{{\n{}\n", steps[0], steps[2]));
    place.json("train --resume --out run");
    assert_eq!(place.metrics("run")[0], steps[2]);
}

#[test]
fn a_comparison_that_no_release_wrote_is_refused() {
    let (place, sound) =
        (Workplace::with(""), String::from_utf8(stored("comparison-1.json")).unwrap());
    for (from, to, cause) in [
        ("\"format_version\": 1", "\"format_version\": 2, \"seeds\": []", "it has format 2"),
        ("\"seeds\": 2", "\"seeds\": 60000", "from 1 to 100"),
        ("\"tuned\"", "\"../tuned\"", "is a path"),
    ] {
        place.write("all/comparison.json", sound.replace(from, to));
        place.assert_refused("compare --resume --out all", cause);
    }
}

#[test]
fn a_named_output_is_written_through_a_link_and_never_over_a_special_file() {
    let place = Workplace::with(text());
    place.write("real.json", "old");
    symlink("real.json", place.path("link.json")).unwrap();
    let _socket = UnixListener::bind(place.path("socket")).unwrap();
    let arguments = "tokenizer text.txt --vocabulary 266 --overwrite --out";
    place.json(&format!("{arguments} link.json"));
    assert!(place.path("link.json").is_symlink() && place.text("real.json").contains("vocab"));
    place.assert_refused(&format!("{arguments} socket"), "ordinary file");
    assert!(fs::metadata(place.path("socket")).unwrap().file_type().is_socket());
}

#[test]
fn names_stay_text_in_the_log_and_the_reports() {
    let place = Workplace::with("");
    let name = "<img>\x1b[2J";
    place.write(&format!("{name}.txt"), text());
    place.write(&format!("{name}.toml"), "rate = 0.001");
    let output = place.run(&format!(
        "compare {name}.txt {SMALL} --steps 2 --seeds 1 --of adamw,{name}.toml --out all"
    ));
    assert!(output.status.success() && ![output.stdout, output.stderr].concat().contains(&0x1b));
    for report in ["all/report.html", &format!("all/{name}-seed-0/report.html")] {
        assert!(place.text(report).contains("&lt;img&gt;") && !place.text(report).contains("<img"));
    }
}
