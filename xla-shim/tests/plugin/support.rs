//! One shared client, short programs over `f32`, and child processes.

use std::process::{Command, Output};
use std::sync::LazyLock;

use xla_shim::{Buffer, Client, ElementType, Executable, Parameter, Plugin, Program, Result, Search, Shape};

pub static PLUGIN: LazyLock<&Plugin> =
    LazyLock::new(|| Plugin::load(&Search::default().find_or_install().unwrap()).unwrap());
pub static CLIENT: LazyLock<&Client> = LazyLock::new(|| PLUGIN.client(&[]).unwrap());

pub fn f32s(dims: &[usize]) -> Shape {
    Shape::new(ElementType::F32, dims)
}

pub fn upload(values: &[f32]) -> [Buffer; 1] {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
    [CLIENT.upload(&bytes, &f32s(&[values.len()]), 0).unwrap()]
}

pub fn read(buffer: &Buffer) -> Vec<f32> {
    let mut bytes = vec![0; buffer.shape().bytes().unwrap()];
    buffer.copy_to_host(&mut bytes).unwrap();
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

/// A function of `%a` and `%b` whose `body` defines `%y`. All three have the type `T`, which is `f32[len]`.
pub fn function(len: usize, body: &str) -> String {
    let text = format!("func.func @main(%a: T, %b: T) -> T {{\n{body}\nreturn %y : T\n}}");
    text.replace('T', &format!("tensor<{len}xf32>"))
}

pub fn program(text: &str, len: usize) -> Program<'_> {
    Program::new(text, vec![Parameter::new(f32s(&[len])); 2])
}

pub fn compile(len: usize, body: &str) -> Executable {
    CLIENT.compile(&program(&function(len, body), len)).unwrap()
}

pub fn run(executable: &Executable, arguments: &[&[Buffer]]) -> Result<Vec<Buffer>> {
    let (mut call, mut results) = (executable.call(), Vec::new());
    arguments.iter().try_for_each(|argument| call.keep(argument))?;
    call.run(|buffer| results.push(buffer))?;
    Ok(results)
}

const ROLE: &str = "XLA_SHIM_TEST_ROLE";

/// What `child` told this process to do, if it is one.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// The command that runs the current test alone in a new process.
pub fn child(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.env(ROLE, role).env_remove("TF_CPP_MIN_LOG_LEVEL");
    command
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}
