//! Running the command.

use std::process::{Command, Output};

use serde_json::Value;

pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sgtula"));
    command.args(arguments.split_whitespace());
    command
}

pub fn json(command: &mut Command) -> Value {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    last_line(&stdout)
}

pub fn last_line(stdout: &[u8]) -> Value {
    serde_json::from_str(str::from_utf8(stdout).unwrap().lines().last().unwrap()).unwrap()
}

#[track_caller]
pub fn assert_refused(command: &mut Command, cause: &str) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let message = String::from_utf8_lossy(&stderr);
    assert!(matches!(status.code(), Some(1 | 2)) && message.contains(cause), "{message}");
    assert!(stdout.is_empty(), "it had started");
}
