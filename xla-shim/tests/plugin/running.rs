//! Buffers, argument checks, donation, devices and threads.

use std::sync::Arc;

use xla_shim::{Buffer, ElementType, ErrorKind, Executable, Parameter, Program, Shape};

use crate::support::*;

const ADD: &str = "%y = stablehlo.add %a, %b : T";

#[repr(align(64))]
struct Aligned([u8; 128]);

/// 64 bytes of an `Aligned`, from an offset.
struct Window(Arc<Aligned>, usize);

impl AsRef<[u8]> for Window {
    fn as_ref(&self) -> &[u8] {
        &self.0.0[self.1..][..64]
    }
}

fn aligned_ones() -> Arc<Aligned> {
    Arc::new(Aligned(1f32.to_ne_bytes().repeat(32).try_into().unwrap()))
}

fn add_in_place() -> Executable {
    let text = function(16, ADD).replacen("xf32>", "xf32> {tf.aliasing_output = 0 : i32}", 1);
    let mut program = program(&text, 16);
    program.parameters[0].donatable = true;
    CLIENT.compile(&program).unwrap()
}

fn run_donating(executable: &Executable, a: &mut [Buffer], b: &[Buffer]) -> Buffer {
    let (mut call, mut result) = (executable.call(), None);
    call.donate(a).unwrap();
    call.keep(b).unwrap();
    call.run(|buffer| result = Some(buffer)).unwrap();
    result.unwrap()
}

#[test]
fn arrays_of_every_type_and_rank_go_to_a_device_and_back() {
    use ElementType::*;
    for element in [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64] {
        for dims in [&[][..], &[0], &[3, 0], &[2, 3, 4]] {
            let shape = Shape::new(element, dims);
            let bytes: Vec<u8> = (0..shape.bytes().unwrap()).map(|at| u8::from(at % 3 == 0)).collect();
            let moved = CLIENT.upload(&bytes, &shape, 1).unwrap().copy_to_device(2).unwrap();
            let mut back = vec![9; bytes.len()];
            moved.copy_to_host(&mut back).unwrap();
            assert_eq!((back, moved.device()), (bytes, 2), "{shape}");
        }
    }
    assert!(CLIENT.upload(&[0; 3], &f32s(&[1]), 0).is_err());
    assert!(upload(&[1.])[0].copy_to_host(&mut [0; 3]).is_err());
}

#[test]
fn wrong_arguments_are_refused_even_at_the_same_byte_size() {
    let (add, good) = (compile(4, ADD), upload(&[0.; 4]));
    for (shape, device) in [(f32s(&[2, 2]), 0), (Shape::new(ElementType::I32, &[4]), 0), (f32s(&[4]), 1)] {
        let error = run(&add, &[&good, &[CLIENT.upload(&[0; 16], &shape, device).unwrap()]]).err().unwrap();
        assert!(error.to_string().contains("argument 1 must be f32[4]"), "{error}");
    }
    assert!(run(&add, &[&good]).is_err() && run(&add, &[&good, &good, &good]).is_err());
}

#[test]
fn aligned_memory_is_shared_and_held_until_the_plugin_is_done() {
    let memory = aligned_ones();
    let shared = CLIENT.share(Window(memory.clone(), 0), &f32s(&[16]), 0).unwrap();
    assert_eq!(shared.host_pointer().unwrap(), memory.0.as_ptr());
    assert_eq!(Arc::strong_count(&memory), 2);
    drop(shared);
    assert_eq!(Arc::strong_count(&memory), 1);

    let copied = CLIENT.share(Window(memory.clone(), 4), &f32s(&[16]), 0).unwrap();
    assert_eq!(Arc::strong_count(&memory), 1);
    assert_eq!(read(&copied), [1.; 16]);
}

#[test]
fn donation_reuses_memory_only_when_asked() {
    let add = add_in_place();
    let (mut a, b) = (upload(&[1.; 16]), upload(&[2.; 16]));
    assert_eq!(read(&run(&add, &[&a, &a]).unwrap()[0]), [2.; 16]);
    assert_eq!(read(&a[0]), [1.; 16]);

    let address = a[0].host_pointer().unwrap();
    let sum = run_donating(&add, &mut a, &b);
    assert_eq!((sum.host_pointer().unwrap(), read(&sum)), (address, vec![3.; 16]));
    assert!(a[0].is_donated() && a[0].host_pointer().is_err() && run(&add, &[&a, &b]).is_err());
}

#[test]
fn donation_never_writes_to_shared_host_memory() {
    let memory = aligned_ones();
    let mut a = [CLIENT.share(Window(memory.clone(), 0), &f32s(&[16]), 0).unwrap()];
    assert_eq!(read(&run_donating(&add_in_place(), &mut a, &upload(&[2.; 16]))), [3.; 16]);
    assert_eq!(memory.0, aligned_ones().0);
}

#[test]
fn the_pointer_of_a_launched_result_is_given_only_once_it_is_filled() {
    const LEN: usize = 1 << 21;
    let (add, a) = (compile(LEN, ADD), upload(&vec![1.; LEN]));
    let (mut call, mut result) = (add.call(), None);
    call.keep(&a).and_then(|()| call.keep(&a)).unwrap();
    call.launch(|buffer| result = Some(buffer)).unwrap();
    let start = result.as_ref().unwrap().host_pointer().unwrap();
    // SAFETY: the buffer is alive and holds `LEN` floats.
    assert_eq!(unsafe { start.cast::<f32>().add(LEN - 1).read() }, 2.);
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    let text = "func.func @main() -> tensor<70000000000000xf32> {
        %y = stablehlo.iota dim = 0 : tensor<70000000000000xf32>
        return %y : tensor<70000000000000xf32>
    }";
    let executable = CLIENT.compile(&Program::new(text, Vec::new())).unwrap();
    assert_eq!(run(&executable, &[]).err().unwrap().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_program_may_have_no_results() {
    let executable = CLIENT.compile(&Program::new("func.func @main() { return }", Vec::new())).unwrap();
    assert!(run(&executable, &[]).unwrap().is_empty());
}

#[test]
fn shardy_partitions_a_program_over_devices() {
    let text = r#"sdy.mesh @mesh = <["x"=2]>
    func.func @main(%a: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>})
        -> (tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) {
        %y = stablehlo.reverse %a, dims = [0] : tensor<4xf32>
        return %y : tensor<4xf32>
    }"#;
    let mut program = Program::new(text, vec![Parameter::new(f32s(&[2]))]);
    (program.devices, program.partitioned) = (vec![3, 1], true);
    let compiled = CLIENT.compile(&program).unwrap();
    let restored = CLIENT.deserialize(&compiled.serialize().unwrap(), &program).unwrap();
    let shards = [(3, [1., 2.]), (1, [3., 4.])].map(|(device, part)| upload(&part)[0].copy_to_device(device).unwrap());
    for executable in [compiled, restored] {
        let y: Vec<_> = run(&executable, &[&shards]).unwrap().iter().map(|it| (it.device(), read(it))).collect();
        assert_eq!(y, [(3, vec![4., 3.]), (1, vec![2., 1.])]);
    }
}

#[test]
fn eight_threads_compile_and_run_at_once() {
    std::thread::scope(|scope| {
        for len in 1..=8 {
            scope.spawn(move || {
                let (add, one) = (compile(len, ADD), upload(&vec![1.; len]));
                let total =
                    (0..100).fold(Vec::from(upload(&vec![0.; len])), |sum, _| run(&add, &[&sum, &one]).unwrap());
                assert_eq!(read(&total[0]), vec![100.; len]);
            });
        }
    });
}
