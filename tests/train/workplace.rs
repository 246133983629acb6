//! Running the command in a directory of its own.

use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Output};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub const SMALL: &str = "--width 32 --context 16 --batch-tokens 128";

/// AdamW turns a gradient that is all rounding into a full step. A slow start keeps that small.
#[allow(dead_code, reason = "only the tests of optional features use it")]
pub const GENTLE: &str = "--steps 100 --warmup-steps 100 --validate-every 5";

pub fn text() -> String {
    (0..150).map(|line| format!("Line {line} of the café's menu.\n")).collect()
}

/// A working directory that holds `text.txt`.
pub struct Workplace(pub TempDir);

impl Workplace {
    pub fn with(content: impl AsRef<[u8]>) -> Self {
        let place = Self(TempDir::new().unwrap());
        place.write("text.txt", content);
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn metrics(&self, run: &str) -> Vec<Value> {
        let lines = self.text(&format!("{run}/metrics.jsonl"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `SGTULA_PREBUILT` may name the program's folder, on a machine that did not build it.
    pub fn command(&self, arguments: &str) -> Command {
        let prebuilt =
            env::var_os("SGTULA_PREBUILT").map(|folder| Path::new(&folder).join("sgtula"));
        let program = prebuilt.unwrap_or(env!("CARGO_BIN_EXE_sgtula").into());
        let mut command = Command::new(path::absolute(program).unwrap());
        command.envs(crate::VARIABLES);
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The last line of a command that ends with this code.
    #[track_caller]
    pub fn json_with_code(&self, arguments: &str, code: i32) -> Value {
        let output = self.run(&format!("{arguments} --json"));
        assert_eq!(
            output.status.code(),
            Some(code),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_str(str::from_utf8(&output.stdout).unwrap().lines().last().unwrap())
            .unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.json_with_code(arguments, 0)
    }

    /// A small model on `text.txt`.
    #[track_caller]
    pub fn train(&self, arguments: &str) -> Value {
        self.json(&format!("train text.txt {SMALL} {arguments}"))
    }

    /// Returns once the run's metrics have this many lines, or the run has ended.
    pub fn wait_for_lines(&self, child: &mut Child, count: usize) {
        let lines = || {
            fs::read_to_string(self.path("run/metrics.jsonl"))
                .map_or(0, |text| text.lines().count())
        };
        while lines() < count && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(300));
        }
    }

    /// The runs `whole` and `run` must have the same figures to within this, timings apart.
    #[track_caller]
    pub fn assert_runs_agree(&self, tolerance: f64) {
        let (whole, run) = (self.metrics("whole"), self.metrics("run"));
        assert_eq!(whole.len(), run.len());
        for (whole, run) in whole.iter().zip(&run) {
            for (key, expected) in whole.as_object().unwrap() {
                let error = expected.as_f64().zip(run[key].as_f64()).map(|(a, b)| (a - b).abs());
                let agrees = error.map_or(run[key] == *expected, |error| error <= tolerance);
                assert!(agrees || key == "seconds", "{key}: {whole} against {run}");
            }
        }
    }

    #[track_caller]
    pub fn assert_refused(&self, arguments: &str, cause: &str) {
        let output = self.run(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && message.contains(cause),
            "{arguments}: {message}"
        );
    }
}
