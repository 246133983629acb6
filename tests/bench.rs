//! `sgtula bench` and `sgtula devices`, as a user runs them.

mod common;

use std::fs;
use std::process::Command;

use common::{assert_refused, command, json};
use serde_json::Value;
use tempfile::TempDir;

const QUICK: &str = "bench --seconds 0.001 --json";

fn rows(arguments: &str) -> Vec<Value> {
    json(&mut command(&format!("{QUICK} {arguments}")))["rows"].as_array().unwrap().clone()
}

fn assert_every_case_is_timed(backend: &str) {
    assert_cases_are_timed(
        &format!("--backend {backend} --format f32,f64,bf16,f16,master,8bit"),
        31,
    );
}

fn assert_cases_are_timed(flags: &str, cases: usize) {
    let rows = rows(&format!("{flags} --size 1Ki,300 --tensors 3"));
    assert_eq!(rows.len(), cases * 2);
    for (row, parameters) in rows.iter().zip([300, 1024].into_iter().cycle()) {
        let number = |name: &str| row[name].as_f64().unwrap();
        assert_eq!((&row["parameters"], &row["tensors"]), (&parameters.into(), &3.into()));
        let bytes = number("gb_per_second") * number("ns_per_parameter");
        let speed = number("share_of_copy") * number("copy_gb_per_second");
        assert!((bytes / number("bytes_per_parameter") - 1.0).abs() < 1e-9, "{row}");
        assert!((speed / number("gb_per_second") - 1.0).abs() < 1e-9, "{row}");
    }
}

#[test]
fn every_case_is_timed_on_the_cpu() {
    assert_every_case_is_timed("cpu");
}

#[test]
fn the_usual_cases_move_the_bytes_that_the_manual_says() {
    let describe = |row: &Value| {
        let [step, format] = ["step", "format"].map(|name| row[name].as_str().unwrap());
        format!("{step} {format} {}", row["bytes_per_parameter"].as_f64().unwrap())
    };
    assert_eq!(
        rows("--size 10").iter().map(describe).collect::<Vec<_>>().join(", "),
        "theopoula f32 20, theopoula f64 40, theopoula bf16 10, theopoula f16 10, \
         theopoula master 20, theopoula 8bit 14.03125, folded f32 12, adamw f32 28, \
         tula-c f32 12, tula-u f32 20, ula f32 12"
    );
}

#[test]
fn the_plot_names_each_line() {
    let directory = TempDir::new().unwrap();
    for sizes in ["1", "100,64Ki"] {
        let arguments =
            format!("{QUICK} --step folded,ula --format bf16 --size {sizes} --plot a.svg");
        json(command(&arguments).current_dir(&directory));
        let svg = fs::read_to_string(directory.path().join("a.svg")).unwrap();
        assert!(svg.starts_with("<svg") && svg.contains("folded bf16") && svg.contains("ula bf16"));
    }
}

#[test]
fn bad_flags_are_refused_before_anything_runs() {
    for (arguments, cause) in [
        ("--size 0", "a positive count"),
        ("--size -4", "a positive count"),
        ("--size 4M", "such as 1000, 64Ki"),
        ("--size 99999999999999Gi", "a positive count"),
        ("--size 1000000Gi", "GB of memory"),
        ("--size 5 --tensors 6", "too few"),
        ("--tensors 0", "--tensors"),
        ("--threads 0", "threads must be from 1"),
        ("--seconds nan", "from 0.001"),
        ("--step adamw --format 8bit", "only theopoula"),
        ("--device 1", "needs --backend cuda"),
        ("--backend cuda --threads 2", "--threads is for"),
        ("--backend wgpu --threads 2", "--threads is for"),
        ("--plot speeds.png", "must end in .svg"),
        ("--plot missing/speeds.svg", "does not exist"),
    ] {
        assert_refused(&mut command(&format!("bench {arguments}")), cause);
    }
}

#[test]
fn the_cpu_is_listed_first() {
    let cpu = &json(&mut command("devices --json"))["devices"][0];
    assert_eq!((&cpu["backend"], &cpu["problem"]), (&"cpu".into(), &Value::Null));
    assert!(cpu["name"].as_str().unwrap().contains("thread"));
}

/// Both commands name the cause, but only `bench` fails.
fn assert_cuda_is_unavailable(stand_in_variant: &str, cause: &str) {
    let run = |arguments| {
        let mut command = command(arguments);
        command.env("SGTULA_STAND_IN", stand_in_variant);
        command
    };
    assert_refused(&mut run("bench --backend cuda"), cause);
    let problem = json(&mut run("devices --json"))["devices"][1]["problem"].to_string();
    assert!(problem.contains(cause), "{problem}");
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_build_without_cuda_says_how_to_get_it() {
    assert_cuda_is_unavailable("", "--features cuda");
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the stand-in driver"]
    fn every_case_is_timed() {
        assert_every_case_is_timed("cuda");
        assert_refused(&mut command("bench --backend cuda --size 1000Gi"), "GB of memory");
        assert_refused(&mut command("bench --backend cuda --device 99"), "no CUDA device 99");
    }

    #[test]
    #[ignore = "needs the stand-in driver"]
    fn unfit_machines_are_named() {
        assert_cuda_is_unavailable("no-device", "no CUDA device was found");
        assert_cuda_is_unavailable("old-device", "8.0 or later is needed");
        assert_cuda_is_unavailable("old-driver", "11.0 or later is needed");
        assert_cuda_is_unavailable("stub", "only a stub");
    }
}

/// The first that `sgtula devices` lists for WGPU.
fn first_adapter(devices: &mut Command) -> Value {
    let devices = json(devices)["devices"].as_array().unwrap().clone();
    devices.into_iter().find(|device| device["backend"] == "wgpu").unwrap()
}

#[cfg(not(feature = "wgpu"))]
#[test]
fn a_build_without_wgpu_says_how_to_get_it() {
    assert_refused(&mut command("bench --backend wgpu"), "--features wgpu");
    let problem = first_adapter(&mut command("devices --json"))["problem"].to_string();
    assert!(problem.contains("--features wgpu"), "{problem}");
}

/// These fail where there is no adapter, not even a software one.
#[cfg(feature = "wgpu")]
mod wgpu {
    use super::*;

    #[test]
    fn every_case_is_timed() {
        assert_cases_are_timed("--backend wgpu --device 0 --step adamw,tula-u", 4);
        assert_cases_are_timed("--backend wgpu --device 0 --format f32", 6);
        for (flags, cause) in [
            ("--device 0 --format f32,f64", "has no format f64"),
            ("--device 0 --size 1000Gi", "GB of memory"),
            ("--device 99", "no adapter 99"),
        ] {
            assert_refused(&mut command(&format!("bench --backend wgpu {flags}")), cause);
        }
    }

    #[test]
    fn software_is_named_and_must_be_asked_for() {
        let adapter = first_adapter(&mut command("devices --json"));
        let name = adapter["name"].as_str().expect("an adapter");
        assert_eq!(adapter["software"], name.contains("software-rendered"));
        let mut bench =
            command(&format!("{QUICK} --backend wgpu --step ula --format f32 --size 1"));
        if adapter["software"] == true {
            assert_refused(&mut bench, "add --device 0");
            bench.args(["--device", "0"]);
        }
        assert_eq!(json(&mut bench)["device"], name);
    }

    #[test]
    #[ignore = "needs lavapipe as the first adapter, whose memory is the process's"]
    fn a_lack_of_memory_is_an_error() {
        // The command's own check would see a limit on the address space, and refuse first.
        let bench = "bench --backend wgpu --device 0 --step ula --format f32 --size 256Mi";
        let script = format!("ulimit -d 1048576 && exec \"$0\" {bench}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_sgtula")]).env("LP_NUM_THREADS", "1");
        let output = shell.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains("out of memory"), "{message}");
    }

    #[test]
    fn a_machine_without_an_adapter_is_told_so() {
        // wgpu then has none of the APIs that it was built with.
        let run = |arguments| {
            let mut command = command(arguments);
            command.env("WGPU_BACKEND", "gl");
            command
        };
        for arguments in ["bench --backend wgpu", "sample double-well --backend wgpu --device 0"] {
            assert_refused(&mut run(arguments), "no GPU adapter was found");
        }
        let problem = first_adapter(&mut run("devices --json"))["problem"].to_string();
        assert!(problem.contains("no GPU adapter was found"), "{problem}");
    }
}
