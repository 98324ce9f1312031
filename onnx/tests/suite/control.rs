//! `If` and `Loop`, as parts of one program where they can be.

use tracewright::prelude::*;

use crate::writer::{Message, graph, node};
use crate::{apply, in_every_mode, loaded, numbers};

fn branching(otherwise: Message) -> Message {
    let choice = node("y = If is_positive").with_graph("then_branch", graph("", [node("root = Sqrt x")], "root"));
    let nodes = [
        node("least = ReduceMin x"),
        node("is_positive = Greater least zero"),
        choice.with_graph("else_branch", graph("", [otherwise], "other")),
    ];
    graph("x", nodes, "y").holding("zero", 0f32)
}

#[test]
fn branches_of_one_type_stay_in_the_program() {
    let model = loaded(branching(node("other = Neg x")));
    let (y, program) = in_every_mode(&model, &Tensor::from([4f32, 9.0]));
    assert!(y == [2.0, 3.0] && program.unwrap().contains("cond"));
    assert_eq!(numbers(&vmap(|x| apply(&model, x), &Tensor::from([[4f32], [-1.0]]))), [2.0, 1.0]);
}

#[test]
fn between_other_branches_the_condition_is_read() {
    let model = loaded(branching(node("other = Concat x x").with_int("axis", 0)));
    assert_eq!(in_every_mode(&model, &Tensor::from([-1f32])), (vec![-1.0; 2], None));
    let model = loaded(branching(node("other = MatMul x zero")));
    assert_eq!(in_every_mode(&model, &Tensor::from([4f32])).0, [2.0]);
    assert!(
        model
            .forward([("x", Tensor::from([-4f32]))])
            .unwrap_err()
            .to_string()
            .starts_with("If `y`: MatMul `other`: matmul")
    );
}

/// Its body takes `step`, `going` and `last`, and gives `more`, `next`, and the `stacked` values.
fn looping(line: &str, body: impl IntoIterator<Item = Message>, stacked: &str, count: i64) -> Message {
    let body = graph("step going last", body, &format!("more next {stacked}"));
    graph("x", [node(line).with_graph("body", body)], "y")
        .holding("count", count)
        .holding("yes", true)
        .holding("limit", 100f32)
}

#[test]
fn a_counted_loop_is_a_scan() {
    let body = || ["more = Identity going", "next = Mul last x"].map(node);
    let (y, program) =
        in_every_mode(&loaded(looping("end y = Loop count yes x", body(), "last", 6)), &Tensor::from(2f32));
    assert!(y == [2.0, 4.0, 8.0, 16.0, 32.0, 64.0] && program.unwrap().contains("scan"));
    assert_eq!(
        apply(&loaded(looping("end y = Loop count _ x", body(), "last", 0)), &Tensor::from([2f32])).shape(),
        [0, 1]
    );
}

#[test]
fn a_loop_with_a_condition_has_a_gradient() {
    let body = || ["next = Mul last x", "more = Less next limit"].map(node);
    let model = loaded(looping("y = Loop count yes x", body(), "", i64::MAX));
    let (y, program) = in_every_mode(&model, &Tensor::from(5f32));
    assert!(y == [125.0] && program.unwrap().contains("while_loop"));
    assert_eq!(numbers(&grad(|x| apply(&model, x), &Tensor::from(5f32))), [75.0]);
    // The length of its stack depends on the data.
    let model = loaded(looping("end y = Loop _ yes x", body(), "next", 0));
    assert_eq!(in_every_mode(&model, &Tensor::from(5f32)), (vec![25.0, 125.0], None));
}

#[test]
fn a_loop_whose_shapes_change_is_written_out() {
    let growing = [node("more = Identity going"), node("next = Concat last x").with_int("axis", 0)];
    let (y, program) = in_every_mode(&loaded(looping("y = Loop count yes x", growing, "", 6)), &Tensor::from([3f32]));
    assert!(y == [3.0; 7] && !program.unwrap().contains("scan"));
    let by_step =
        ["more = Identity going", "steps = Range step count one", "sum = ReduceSum steps", "next = Add last sum"]
            .map(node);
    let model = loaded(looping("y = Loop count yes x", by_step, "", 5).holding("one", 1i64));
    assert_eq!(in_every_mode(&model, &Tensor::from([0i64])).0, [40.0]);
}
