//! What a loaded model is, and where it runs.

use tracewright::io;
use tracewright::prelude::*;
use tracewright_onnx::Model;

use crate::writer::{Message, graph, model, node, stored};
use crate::{apply, in_every_mode, loaded, numbers};

/// `(x w + b)²`, flattened to two axes by arithmetic on its shape. Its nodes are out of order.
pub fn layer() -> Message {
    let lines = [
        "y = Reshape square wanted",
        "product = MatMul x w",
        "sum = Add product b",
        "square = Pow sum two",
        "sizes = Shape x",
        "first = Gather sizes zero",
        "rows = Unsqueeze first axes",
    ];
    let nodes = lines.map(node).into_iter().chain([node("wanted = Concat rows rest").with_int("axis", 0)]);
    let settings = graph("x", nodes, "y")
        .holding("two", [2f32])
        .holding("zero", 0i64)
        .holding("axes", [0i64])
        .holding("rest", [-1i64]);
    settings.holding("w", [[1f32], [2.0]]).holding("b", [1f32])
}

#[test]
fn shapes_are_worked_out_while_tracing() {
    let model = loaded(layer());
    let (y, program) = in_every_mode(&model, &Tensor::ones([2, 1, 2], DType::F32));
    assert_eq!(y, [16.0; 2]);
    assert!(!program.unwrap().contains("i64"));
    assert_eq!(apply(&model, &Tensor::ones([5, 3, 2], DType::F32)).shape(), [5, 3]);
}

#[test]
fn it_is_a_group_of_its_weights() {
    let model = loaded(layer());
    assert_eq!(Vec::from_iter(model.named_tensors().into_iter().map(|(name, _)| name)), ["b", "w"]);
    let x = Tensor::from([[1f32, 3.0]]);
    let slopes = grad(|model| apply(model, &x).sum(..), &model);
    assert_eq!((numbers(&slopes.weights["w"]), numbers(&slopes.weights["b"])), (vec![16.0, 48.0], vec![16.0]));

    let folder = tempfile::tempdir().unwrap();
    io::save(folder.path().join("tuned"), &model.map_tensors(|weight| weight * 2)).unwrap();
    assert_eq!(numbers(&apply(&io::load_like(folder.path().join("tuned"), &model).unwrap(), &x)), [256.0]);
    assert_eq!(numbers(&apply(&model.to_device(devices().unwrap()[0]), &x)), [64.0]);
}

#[test]
fn it_runs_batched_and_in_a_dataset() {
    let model = loaded(layer());
    let xs = Tensor::from([[[1f32, 0.0]], [[0.0, 1.0]]]);
    assert_eq!(numbers(&vmap(|x| apply(&model, x), &xs)), [4.0, 9.0]);
    let mapped = Dataset::from_slices(xs).map(move |x| apply(&model, &x)).batch(2);
    assert_eq!(numbers(&mapped.iter().next().unwrap().unwrap()), [4.0, 9.0]);
}

#[test]
fn a_shape_that_depends_on_the_data_is_read() {
    let model = loaded(graph("x", [node("places = NonZero x"), node("y = Gather x places")], "y"));
    assert_eq!(in_every_mode(&model, &Tensor::from([0f32, 2.0, 0.0, 5.0])), (vec![2.0, 5.0], None));
}

#[test]
fn layers_that_are_spelled_out_are_found() {
    let mean = |line| node(line).with_ints("axes", &[-1]);
    let norm = [
        "centred = Sub x mean",
        "squares = Pow centred two",
        "shifted = Add variance eps",
        "root = Sqrt shifted",
        "q = Div centred root",
    ];
    let attention = [
        "scores = MatMul q k",
        "masked = Add scores mask",
        "p = Softmax masked",
        "bad = IsNaN p",
        "safe = Where bad zero p",
        "y = MatMul safe q",
    ];
    let nodes = [mean("mean = ReduceMean x"), mean("variance = ReduceMean squares"), node("k = Transpose q")];
    let mask = [[0.0, f32::NEG_INFINITY], [f32::NEG_INFINITY; 2]];
    let whole = graph("x", nodes.into_iter().chain(norm.map(node)).chain(attention.map(node)), "y");
    let whole = whole.holding("two", 2f32).holding("eps", 3f32).holding("zero", 0f32).holding("mask", mask);
    let model = Model::from_bytes(model(14, whole).0).unwrap();
    let (y, program) = in_every_mode(&model, &Tensor::from([[1f32, 3.0], [7.0, 2.0]]));
    assert_eq!(y, [-0.5, 0.5, 0.0, 0.0]);
    assert!(["normalize", "attention"].iter().all(|op| program.as_ref().unwrap().contains(op)));
    assert!(model.weights.is_empty());
}

#[test]
fn a_model_may_call_its_own_functions() {
    let by_reference = node("out = LeakyRelu in").attribute("alpha", 1, Message::default().bytes(21, "slope"));
    let function =
        Message::default().bytes(1, "Leak").bytes(10, "own").bytes(4, "in").bytes(5, "out").bytes(7, by_reference);
    let call = |line, slope| node(line).bytes(7, "own").attribute("slope", 1, Message::default().float(2, slope));
    let file = model(18, graph("x", [call("out = Leak x", 0.5), call("y = Leak out", 0.25)], "y")).bytes(25, function);
    assert_eq!(numbers(&apply(&Model::from_bytes(file.0).unwrap(), &Tensor::from([-8f32, 1.0]))), [-1.0, 1.0]);
}

#[test]
fn weights_of_four_bits_are_dequantized() {
    let packed = stored("codes", 22, &[3]).bytes(9, [0x7f, 0x08]);
    let model = loaded(graph("x", [node("y = DequantizeLinear codes x")], "y").bytes(5, packed));
    assert_eq!(numbers(&apply(&model, &Tensor::from(0.5f32))), [-0.5, 3.5, -4.0]);
}

#[test]
fn weights_of_four_bits_are_dequantized_in_a_branch() {
    let branch = || graph("", [node("z = DequantizeLinear codes x")], "z");
    let choice = node("y = If yes").with_graph("then_branch", branch()).with_graph("else_branch", branch());
    let model =
        loaded(graph("x", [choice], "y").holding("yes", true).bytes(5, stored("codes", 22, &[1]).bytes(9, [0x07])));
    assert_eq!(numbers(&apply(&model, &Tensor::from(0.5f32))), [3.5]);
}

#[test]
fn masks_and_rearranged_settings_are_not_weights() {
    let nodes = [
        node("scales = Concat outer inner").with_int("axis", 0),
        node("masked = Mul x mask"),
        node("shifted = Add masked shift"),
        node("y = Resize shifted _ scales"),
    ];
    let settings = graph("x", nodes, "y").holding("outer", [1f32, 1.0]).holding("inner", [2f32, 2.0]);
    let model = loaded(settings.holding("mask", [[1f32, 0.0], [1.0, 1.0]]).holding("shift", [[0f32; 2]; 2]));
    assert_eq!(Vec::from_iter(model.weights.keys()), ["shift"]);
}

#[test]
fn constant_nodes_are_the_weights_of_a_file_without_initializers() {
    let two = stored("", 1, &[1, 1]).bytes(9, 2f32.to_le_bytes());
    let constant = node("w = Constant").attribute("value", 4, Message::default().bytes(5, two));
    let model = loaded(graph("x", [constant, node("y = MatMul x w")], "y"));
    assert_eq!(numbers(&grad(|model| apply(model, &Tensor::from([[3f32]])).sum(..), &model).weights["w"]), [3.0]);
}

#[test]
fn ops_of_early_opsets_keep_their_meanings() {
    let run = |opset, graph, x: Tensor| numbers(&apply(&Model::from_bytes(model(opset, graph).0).unwrap(), &x));
    let shrinking = graph("x", [node("y = Resize x scales")], "y").holding("scales", [0.6f32, 0.6]);
    assert_eq!(run(10, shrinking, Tensor::from([[1f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]])), [1.0, 3.0]);
    let growing = node("y = Upsample x").attribute("scales", 6, Message::default().float(7, 2.0));
    assert_eq!(run(7, graph("x", [growing], "y"), Tensor::from([1f32, 2.0])), [1.0, 1.0, 2.0, 2.0]);
    let norm = node("y = BatchNormalization x two two two large").with_int("spatial", 1);
    let norm = graph("x", [norm], "y").holding("two", [2f32]).holding("large", [4096f32]);
    assert!((run(7, norm, Tensor::from([[66f32]]))[0] - 4.0).abs() < 1e-5);
}

#[test]
fn an_empty_past_of_any_shape_joins() {
    let joining = graph("x", [node("y = Concat past x").with_int("axis", 0)], "y");
    let model = loaded(joining.holding("past", Tensor::zeros([0, 1], DType::F32)));
    assert_eq!(in_every_mode(&model, &Tensor::from([[1f32, 2.0]])).0, [1.0, 2.0]);
}

#[test]
fn the_manual_lists_the_ops() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/ops")).unwrap();
    let sources = String::from_iter(folder.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()));
    let mut rows = Vec::from_iter(sources.lines().filter_map(|line| line.strip_prefix("    \"")?.split('"').next()));
    let table = include_str!("../../../docs/onnx.md")
        .split("## Ops")
        .nth(1)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("| "))
        .skip(1);
    let mut listed = Vec::from_iter(table.flat_map(|line| line.split('|').nth(2).unwrap().split(',').map(str::trim)));
    rows.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, rows);
}
