//! Calls from a program into Rust.

use std::sync::{Mutex, Once};

use xla_shim::ElementType;
use xla_shim::ffi::{Frame, Handler};

use crate::support::*;

static NOTED: Mutex<Vec<i64>> = Mutex::new(Vec::new());

/// Multiplies by its attribute `n`, except for a few values that mean something else.
struct Scale;

impl Handler for Scale {
    fn call(frame: &Frame) -> xla_shim::Result<()> {
        let (x, y, n) = (frame.arguments()[0], frame.results()[0], frame.integer("n").unwrap());
        assert_eq!((x.element(), x.dims(), frame.integer("absent")), (Some(ElementType::F32), y.dims(), None));
        match n {
            -1 => return Err(xla_shim::Error::new(xla_shim::ErrorKind::Failed, "refused \0 politely")),
            -2 => panic!("fell over"),
            100.. => NOTED.lock().unwrap().push(n),
            _ => {}
        }
        for at in 0..x.dims()[0] {
            // SAFETY: both views hold this many floats.
            unsafe { y.data().cast::<f32>().add(at).write(x.data().cast::<f32>().add(at).read() * n as f32) };
        }
        Ok(())
    }
}

fn scale(result: &str, operand: &str, n: i64) -> String {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| PLUGIN.register::<Scale>("scale").unwrap());
    let attributes = format!("api_version = 4 : i32, has_side_effect = true, backend_config = {{n = {n} : i64}}");
    format!("{result} = stablehlo.custom_call @scale({operand}) {{{attributes}}} : (T) -> T\n")
}

#[test]
fn a_handler_fills_its_results_also_after_serialization() {
    let text = function(2, &scale("%y", "%a", 3));
    let compiled = CLIENT.compile(&program(&text, 2)).unwrap();
    let restored = CLIENT.deserialize(&compiled.serialize().unwrap(), &program(&text, 2)).unwrap();
    let a = upload(&[1., 2.]);
    for executable in [compiled, restored] {
        assert_eq!(read(&run(&executable, &[&a, &a]).unwrap()[0]), [3., 6.]);
    }
}

#[test]
fn errors_and_panics_fail_the_run_and_its_results() {
    // XLA runs a small program on the calling thread, and a larger one on a thread of its own.
    for (len, n, message) in
        [(2, -1, "politely"), (2, -2, "fell over"), (4096, -1, "politely"), (4096, -2, "fell over")]
    {
        let executable = compile(len, &format!("%s = stablehlo.add %a, %b : T\n{}", scale("%y", "%s", n)));
        let a = upload(&vec![1.; len]);
        assert!(run(&executable, &[&a, &a]).err().unwrap().to_string().contains(message));

        let (mut call, mut result) = (executable.call(), None);
        call.keep(&a).and_then(|()| call.keep(&a)).unwrap();
        let outcome = call.launch(|buffer| result = Some(buffer)).and_then(|()| result.unwrap().host_pointer());
        assert!(outcome.unwrap_err().to_string().contains(message));
    }
}

#[test]
fn chained_calls_run_in_order_though_nothing_uses_them() {
    let calls: String = (0..10).map(|at| scale(&format!("%c{}", at + 1), &format!("%c{at}"), 100 + at)).collect();
    let body = format!("%c0 = stablehlo.add %a, %a : T\n{calls}%y = stablehlo.add %b, %b : T");
    let a = upload(&[0.; 4096]);
    run(&compile(4096, &body), &[&a, &a]).unwrap();
    assert_eq!(*NOTED.lock().unwrap(), Vec::from_iter(100..110));
}
