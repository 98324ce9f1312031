//! `TensorGroup`: its impls, its derive and its methods.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use tracewright::prelude::*;

use crate::support::{message, scalar, value};

#[derive(Clone, TensorGroup)]
struct Empty;

#[derive(Clone, TensorGroup)]
struct Simple {
    w: Tensor,
    b: Tensor,
}

#[derive(Clone, TensorGroup)]
struct Mixed(Tensor, Tensor);

#[derive(Clone, TensorGroup)]
struct Generic<T, U> {
    t: T,
    u: U,
}

#[derive(Clone, TensorGroup)]
struct Doubled<T, U>(Generic<T, U>, Generic<U, T>);

#[derive(Clone, TensorGroup)]
enum Tree<T> {
    Nothing,
    Leaf(T),
    Fork { left: Box<Tree<T>>, right: Box<Self> },
}

fn simple() -> Simple {
    Simple { w: scalar(0.1), b: scalar(0.2) }
}

fn mixed() -> Mixed {
    Mixed(scalar(0.3), Tensor::from(1i32))
}

fn doubled<T: Clone, U: Clone>(t: T, u: U) -> Doubled<T, U> {
    Doubled(Generic { t: t.clone(), u: u.clone() }, Generic { t: u, u: t })
}

fn dtypes(group: &impl TensorGroup) -> Vec<DType> {
    group.tensors().iter().map(Tensor::dtype).collect()
}

fn paths(group: &impl TensorGroup) -> Vec<String> {
    group.named_tensors().into_iter().map(|(path, _)| path).collect()
}

fn values(group: &impl TensorGroup) -> Vec<f32> {
    group.tensors().iter().map(|tensor| value(&tensor.cast(DType::F32))).collect()
}

#[test]
fn tensors_come_in_order_of_declaration() {
    use DType::{F32, I32};
    assert_eq!(dtypes(&Empty), []);
    assert_eq!(dtypes(&simple()), [F32, F32]);
    assert_eq!(dtypes(&mixed()), [F32, I32]);
    assert_eq!(dtypes(&(simple(), mixed())), [F32, F32, F32, I32]);
    assert_eq!(dtypes(&Generic { t: simple(), u: mixed() }), [F32, F32, F32, I32]);
    assert_eq!(dtypes(&doubled(simple(), mixed())), [F32, F32, F32, I32, F32, I32, F32, F32]);

    let triple = (Tensor::from(7u8), scalar(0.3), Tensor::from(1i32));
    assert_eq!(Generic { t: simple(), u: triple.clone() }.tensors().len(), 5);
    assert_eq!(values(&doubled(simple(), triple)), [0.1, 0.2, 7., 0.3, 1., 7., 0.3, 1., 0.1, 0.2]);
}

#[test]
fn flattening_and_rebuilding_gives_the_original() {
    fn check(group: impl TensorGroup) {
        let rebuilt = group.map_tensors(Tensor::zeros_like).with_tensors(group.tensors());
        assert_eq!((values(&rebuilt), dtypes(&rebuilt)), (values(&group), dtypes(&group)));
    }
    check(simple());
    check(mixed());
    check((simple(), mixed()));
    check(doubled(simple(), mixed()));
    check(Empty);
}

#[test]
fn flattening_gives_handles_rather_than_copies() {
    let group = doubled(simple(), Tensor::from([1f32, 2.]));
    // A tensor's shape lives behind its handle, so equal addresses mean one tensor.
    assert!(std::ptr::eq(group.tensors()[2].shape(), group.0.u.shape()));
}

#[test]
fn groups_stack_and_unstack() {
    let group = Simple { w: Tensor::from([1f32, 2.]), b: Tensor::from([3f32, 4.]) };
    let stacked = Tensor::stack(group.tensors(), 0);
    assert_eq!((stacked.shape(), stacked.to_vec::<f32>().unwrap()), (&[2, 2][..], vec![1., 2., 3., 4.]));

    let rows = |x: &Tensor| (0..x.dim(0)).map(|row| x.i(row)).collect::<Vec<_>>();
    assert_eq!(simple().with_tensors(rows(&stacked)).b.to_vec::<f32>().unwrap(), [3., 4.]);
    assert!(Empty.with_tensors(rows(&Tensor::zeros([0], DType::F32))).tensors().is_empty());
}

#[test]
fn paths_follow_fields_positions_and_keys() {
    #[derive(Clone, TensorGroup)]
    struct Model {
        layers: Vec<Simple>,
        r#type: Option<Box<Mixed>>,
        heads: BTreeMap<String, [Tensor; 1]>,
        by_depth: BTreeMap<u8, Tensor>,
        #[group(buffer)]
        mean: Tensor,
        #[group(transparent)]
        inner: Simple,
        rate: f32,
    }
    let model = Model {
        layers: vec![simple()],
        r#type: Some(Box::new(mixed())),
        heads: [("z".into(), [scalar(1.)]), ("a".into(), [scalar(2.)])].into(),
        by_depth: [(3, scalar(3.))].into(),
        mean: scalar(0.),
        inner: simple(),
        rate: 0.5,
    };
    let expected = "layers.0.w layers.0.b type.0 type.1 heads.a.0 heads.z.0 by_depth.3 mean w b";
    assert_eq!(paths(&model).join(" "), expected);
    assert_eq!(paths(&scalar(1.)), [""]);
}

#[test]
fn named_tensors_can_be_filtered_and_mapped() {
    let group = Simple { w: scalar(1.), b: scalar(2.) };
    assert_eq!(paths(&group), ["w", "b"]);
    assert!(!group.named_tensors().iter().any(|(_, tensor)| tensor.dtype().is_integer()));
    assert_eq!(values(&group.map_tensors(|x| x * 2.0)), [2., 4.]);

    let only_w = |path: &str, x: &Tensor| {
        if path == "w" { Ok(x + 1.0) } else { Err(tracewright::Error::new(ErrorKind::Data, path)) }
    };
    assert_eq!(group.try_map_named(only_w).err().unwrap().to_string(), "b");
    assert_eq!(values(&group.try_map_named(|path, x| only_w(path, x).or(Ok(-x))).unwrap()), [2., -2.]);
}

#[test]
fn enums_and_recursive_types_derive() {
    let fork = |left, right| Tree::Fork { left: Box::new(left), right: Box::new(right) };
    let tree = fork(Tree::Leaf(scalar(1.)), fork(Tree::Nothing, Tree::Leaf(scalar(2.))));
    assert_eq!(paths(&tree), ["left.0", "right.right.0"]);
    assert_eq!(values(&tree.zip_map(&tree, |a, b| a + b)), [2., 4.]);
}

#[test]
fn generic_parameters_are_bounded_by_their_use() {
    trait Optimizer {
        type State;
    }
    #[derive(Clone, PartialEq)]
    struct NotAGroup;
    impl Optimizer for NotAGroup {
        type State = Tensor;
    }
    #[derive(Clone, TensorGroup)]
    struct Training<O: Optimizer, S, M, K, const N: usize> {
        state: [O::State; N],
        #[group(static)]
        settings: Vec<S>,
        marker: PhantomData<M>,
        named: BTreeMap<K, Tensor>,
    }
    let training: Training<NotAGroup, NotAGroup, NotAGroup, std::cmp::Ordering, 1> = Training {
        state: [scalar(1.)],
        settings: vec![NotAGroup],
        marker: PhantomData,
        named: [(std::cmp::Ordering::Less, scalar(2.))].into(),
    };
    assert_eq!(paths(&training), ["state.0", "named.Less"]);
}

#[test]
fn zip_map_keeps_its_own_static_values() {
    let (sum, training) = (scalar(1.), true).zip_map(&(scalar(2.), false), |a, b| a + b);
    assert_eq!((value(&sum), training), (3., true));
}

#[test]
fn zip_map_says_where_the_groups_differ() {
    fn complaint<G: TensorGroup>(a: G, b: G) -> String {
        message(|| a.zip_map(&b, |a, b| a + b))
    }
    let lists = complaint(Generic { t: (), u: vec![simple()] }, Generic { t: (), u: vec![] });
    assert!(lists.starts_with("zip_map: the groups differ at `u`: one has length 1 and the other length 0"), "{lists}");
    assert!(lists.contains(file!()), "{lists}");
    let variants = complaint(Tree::Leaf(scalar(1.)), Tree::Nothing);
    assert!(variants.contains("the top level: one has Leaf and the other Nothing"), "{variants}");
    let keys = complaint(BTreeMap::from([("a", scalar(1.))]), BTreeMap::from([("b", scalar(1.))]));
    assert!(keys.contains(r#"one has key "a" and the other key "b""#), "{keys}");
}

#[test]
fn with_tensors_refuses_the_wrong_number() {
    let few = message(|| simple().with_tensors([scalar(1.)]));
    assert!(few.contains("has 2 tensors, but got 1: none is left for `b`") && few.contains(file!()), "{few}");
    assert!(message(|| simple().with_tensors(std::iter::repeat(scalar(1.)))).contains("but got more"));
}
