//! Damaged and hostile files, and wrong inputs.

use std::fs;

use fastrand::Rng;
use tracewright::prelude::*;
use tracewright_onnx::Model;

use crate::models::layer;
use crate::writer::{Message, graph, model, node, stored};
use crate::{apply, loaded, numbers};

#[track_caller]
fn refusal(file: Message) -> String {
    Model::from_bytes(file.0).unwrap_err().to_string()
}

#[test]
fn one_error_lists_every_unsupported_op() {
    let inner = graph("", [node("c = Bernoulli x").bytes(3, "coin")], "c");
    let nodes = [
        node("a = Zeta x"),
        node("b = FusedGemm a").bytes(7, "com.microsoft").bytes(3, "dense"),
        node("c = If b").with_graph("then_branch", inner),
        node("y = Relu c").with_int("cap", 6),
    ];
    let expected = "these ops of opset 17 are not supported:\n  Bernoulli, in `coin`\n  Relu with `cap`, in `y`\n  Zeta, in `a`\n  \
                    com.microsoft.FusedGemm, in `dense`";
    assert_eq!(refusal(model(17, graph("x", nodes, "y"))), expected);
}

#[test]
fn a_broken_graph_says_how() {
    let of = |lines: &[&str]| model(18, graph("x", lines.iter().map(|line| node(line)), "y"));
    let holding = |tensor: Message| model(18, graph("", [], "y").bytes(5, tensor));
    let recursive = Message::default().bytes(1, "Again").bytes(7, node("= Again"));
    let doubling = |level: usize| {
        Message::default().bytes(1, format!("F{level}")).each(7, [(); 9].map(|()| node(&format!("= F{}", level + 1))))
    };
    let cases = [
        (of(&["y = Neg a", "a = Add b x", "b = Neg a"]), "a cycle through Add `a`"),
        (of(&["y = Neg z"]), "`z` is used, but"),
        (of(&["y = Neg x", "y = Abs x"]), "`y` is made twice"),
        (of(&["y = Add x"]), "Add `y` needs 2 inputs"),
        (model(99, layer()), "opset 99"),
        (Message::default(), "not an ONNX model"),
        (Message(b"version https://git-lfs.github.com/spec/v1".into()), "Git LFS"),
        (holding(stored("y", 1, &[1 << 40, 1 << 40]).bytes(9, [0; 4])), "but has 4 bytes"),
        (holding(stored("y", 1, &[1 << 40])), "but has 0 elements"),
        (holding(stored("y", 1, &[-1])), "are not sizes"),
        (holding(stored("y", 8, &[0])), "strings are not supported"),
        (of(&["y = Again"]).bytes(25, recursive), "call themselves"),
        (of(&["y = F0"]).each(25, (0..30).map(doubling)), "its functions make over"),
    ];
    for (file, expected) in cases {
        let error = refusal(file);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn wrong_inputs_are_named() {
    let shape =
        Message::default().bytes(1, Message::default().bytes(2, "batch")).bytes(1, Message::default().int(1, 2));
    let ty = Message::default().bytes(1, Message::default().int(1, 1).bytes(2, shape));
    let model = loaded(graph("", [node("y = Neg x")], "y").bytes(11, Message::default().bytes(1, "x").bytes(2, ty)));
    let x = Tensor::ones([3, 2], DType::F32);
    let error = |inputs: &[(&str, Tensor)]| model.forward(inputs.iter().cloned()).unwrap_err().to_string();
    assert_eq!(error(&[("x", x.transpose())]), "the model takes x: f32[batch, 2], but was given f32[2, 3]");
    assert!(error(&[("x", x.cast(DType::F64))]).ends_with("given f64[3, 2]"));
    assert!(error(&[("z", x.clone())]).starts_with("there is no input `z`: the model takes x: f32[batch, 2]"));
    assert!(error(&[]).starts_with("the input `x` is missing"));
    assert!(error(&[("x", x.clone()), ("x", x)]).contains("given twice"));
}

/// `y = x + w`, for two floats of `w` that the `entries` point to.
fn with_external_data(entries: &[(&str, &str)]) -> Message {
    let entry = |&(key, value): &(&str, &str)| Message::default().bytes(1, key).bytes(2, value);
    model(
        18,
        graph("x", [node("y = Add x w")], "y")
            .bytes(5, stored("w", 1, &[2]).int(14, 1).each(13, entries.iter().map(entry))),
    )
}

#[cfg(unix)]
#[test]
fn external_data_stays_in_the_folder_of_the_model() {
    use std::os::unix::fs::symlink;
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    ["model/data", "blobs", "snapshot"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
    let floats = [1f32, 2.0, 3.0].map(f32::to_le_bytes).concat();
    ["model/data/w", "outside", "blobs/2"].iter().for_each(|path| fs::write(at(path), &floats).unwrap());
    symlink(at("outside"), at("model/link")).unwrap();
    let load = |entries: &[(&str, &str)]| {
        fs::write(at("model/m.onnx"), with_external_data(entries)).unwrap();
        Model::load(at("model/m.onnx")).map_err(|error| error.to_string())
    };
    let zero = Tensor::from(0f32);
    assert_eq!(
        numbers(&apply(&load(&[("location", "./data/w"), ("offset", "4"), ("length", "8")]).unwrap(), &zero)),
        [2.0, 3.0]
    );
    for location in ["../outside", "data/../../outside", at("outside").to_str().unwrap(), "link"] {
        assert!(load(&[("location", location)]).unwrap_err().contains("the model's folder"), "{location}");
    }
    assert!(load(&[("location", "data/w"), ("offset", "8")]).unwrap_err().contains("truncated"));
    assert!(load(&[("location", "data/w"), ("length", "12")]).unwrap_err().contains("needs 8 bytes"));
    assert!(load(&[("location", "data")]).unwrap_err().contains("not a plain file"));
    assert!(load(&[("location", "absent")]).unwrap_err().contains("\"absent\""));
    assert!(refusal(with_external_data(&[("location", "w")])).contains("Model::load"));

    fs::write(at("blobs/1"), with_external_data(&[("location", "w")])).unwrap();
    symlink("../blobs/1", at("snapshot/m.onnx")).unwrap();
    symlink("../blobs/2", at("snapshot/w")).unwrap();
    assert_eq!(numbers(&apply(&Model::load(at("snapshot/m.onnx")).unwrap(), &zero)), [1.0, 2.0]);
}

#[test]
fn no_truncation_loads_and_no_damage_panics() {
    let pool =
        node("y = MaxPool z").with_ints("kernel_shape", &[1]).with_ints("strides", &[2]).with_ints("pads", &[0, 0]);
    let branch = graph("", [node("r = Resize x _ scales")], "r").holding("scales", [1f32, 1.0, 2.0]);
    let choice = node("z = If yes").with_graph("then_branch", branch.clone()).with_graph("else_branch", branch);
    let rng = &mut Rng::with_seed(0);
    let mut ran = 0;
    for Message(file) in [layer(), graph("x", [choice, pool], "y").holding("yes", true)].map(|graph| model(18, graph)) {
        assert!((0..file.len()).all(|len| Model::from_bytes(&file[..len]).is_err()));
        for _ in 0..4000 {
            let mut damaged = file.clone();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..damaged.len());
                damaged[at] = if rng.bool() { rng.u8(..) } else { damaged[at].wrapping_add(1) };
            }
            let run = Model::from_bytes(damaged)
                .and_then(|model| model.forward([("x", Tensor::ones([1, 1, 2], DType::F32))]));
            ran += usize::from(run.is_ok());
        }
    }
    assert!(ran > 20, "only {ran} damaged files got as far as a result");
}
