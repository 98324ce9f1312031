//! What several test modules share.

use std::process::{Command, Output};

use tracewright::Tensor;

const CHILD: &str = "TRACEWRIGHT_TEST_CHILD";

/// The command that runs the current test alone in a new process, or `None` in that process.
pub fn child_command(env: &[(&str, &str)]) -> Option<Command> {
    if std::env::var_os(CHILD).is_some() {
        return None;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &test, "--nocapture", "--include-ignored"]).env(CHILD, "1").envs(env.iter().copied());
    Some(command)
}

/// Runs `body` in a process of its own, for tests of settings and of the process's counters, and returns what that
/// process printed. In the child itself it returns `None`.
pub fn in_own_process(env: &[(&str, &str)], body: impl FnOnce()) -> Option<Output> {
    let Some(mut command) = child_command(env) else {
        body();
        return None;
    };
    let output = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains("1 passed"), "{}\n{stdout}\n{stderr}", output.status);
    Some(output)
}

pub fn scalar(value: f32) -> Tensor {
    Tensor::from(value)
}

#[track_caller]
pub fn value(scalar: &Tensor) -> f32 {
    scalar.item().unwrap()
}

/// The text of the error that `misuse` raises.
#[track_caller]
pub fn message<R>(misuse: impl FnOnce() -> R) -> String {
    tracewright::catch(misuse).err().expect("an error").to_string()
}
