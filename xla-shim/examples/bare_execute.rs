//! Times PJRT alone on `tanh(a * b + a)` over `f32[16]`: execute, wait and free the result. No call of a compiled
//! function can cost less.

use std::time::Instant;

use xla_shim::{ElementType, Parameter, Plugin, Program, Result, Search, Shape};

const TEXT: &str = "func.func @main(%a: tensor<16xf32>, %b: tensor<16xf32>) -> tensor<16xf32> {
    %product = stablehlo.multiply %a, %b : tensor<16xf32>
    %sum = stablehlo.add %product, %a : tensor<16xf32>
    %y = stablehlo.tanh %sum : tensor<16xf32>
    return %y : tensor<16xf32>
}";
const ROUNDS: usize = 21;
const CALLS: u32 = 10_000;

fn main() -> Result<()> {
    let client = Plugin::load(&Search::default().find_or_install()?)?.client(&[])?;
    let shape = Shape::new(ElementType::F32, &[16]);
    let executable = client.compile(&Program::new(TEXT, vec![Parameter::new(shape.clone()); 2]))?;
    let a = [client.upload(&0.5f32.to_ne_bytes().repeat(16), &shape, 0)?];
    let b = [client.upload(&0.25f32.to_ne_bytes().repeat(16), &shape, 0)?];

    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for _ in 0..CALLS {
            let mut call = executable.call();
            call.keep(&a)?;
            call.keep(&b)?;
            call.run(drop)?;
        }
        times.push(start.elapsed() / CALLS);
    }
    times.sort();
    println!("bare PJRT execute: median {:?}, best {:?}", times[ROUNDS / 2], times[0]);
    Ok(())
}
