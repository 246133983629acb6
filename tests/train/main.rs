//! `sgtula train` and the commands around it, as a user runs them.

mod checkpoints;
mod commands;
mod learning;
mod settings;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const SMALL: &str = "--width 32 --context 16 --batch-tokens 128";

fn text() -> String {
    (0..150).map(|line| format!("Line {line} of the café's menu.\n")).collect()
}

/// A working directory that holds `text.txt`.
struct Workplace(TempDir);

impl Workplace {
    fn with(content: impl AsRef<[u8]>) -> Self {
        let place = Self(TempDir::new().unwrap());
        place.write("text.txt", content);
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn metrics(&self, run: &str) -> Vec<Value> {
        let lines = self.text(&format!("{run}/metrics.jsonl"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sgtula"));
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The last line of a command that ends with this code.
    #[track_caller]
    fn json_with_code(&self, arguments: &str, code: i32) -> Value {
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
    fn json(&self, arguments: &str) -> Value {
        self.json_with_code(arguments, 0)
    }

    /// A small model on `text.txt`.
    #[track_caller]
    fn train(&self, arguments: &str) -> Value {
        self.json(&format!("train text.txt {SMALL} {arguments}"))
    }

    #[track_caller]
    fn assert_refused(&self, arguments: &str, cause: &str) {
        let output = self.run(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && message.contains(cause),
            "{arguments}: {message}"
        );
    }
}
