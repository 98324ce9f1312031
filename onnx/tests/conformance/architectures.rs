//! Whole models, against ONNX Runtime and PyTorch.

use std::path::PathBuf;
use std::sync::LazyLock;

use tracewright::io;
use tracewright::optim::Adam;
use tracewright::prelude::*;
use tracewright_onnx::Model;

use crate::case::{Case, Named};
use crate::{name_of, written_by};

static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| written_by("onnx_architectures.py"));

fn case(folder: &std::path::Path) -> Case {
    Case::read(folder, 0.0, 1e-4).unwrap()
}

fn loss(model: &Model, inputs: &Named) -> Tensor {
    model.forward(inputs).unwrap()[&model.outputs()[0].name].square().mean(..)
}

#[test]
#[ignore = "needs Python with PyTorch and ONNX Runtime"]
fn they_agree_with_onnx_runtime_as_one_program() {
    assert_eq!(FOLDERS.len(), 19);
    for folder in FOLDERS.iter() {
        let case = case(folder);
        assert_eq!(case.check_eager().and_then(|()| case.check_traced(true)), Ok(()), "{}", name_of(folder));
    }
}

#[test]
#[ignore = "needs Python with PyTorch and ONNX Runtime"]
fn their_gradients_match_pytorch() {
    let slopes = jit(|(model, inputs): (Model, Named)| grad(|model| loss(model, &inputs), &model));
    // Exporters fold a convolution's batch norm into its weights, and reorder the gates of recurrent layers.
    let keeps_parameters =
        |folder: &&PathBuf| !["resnet", "recurrent", "minilm"].iter().any(|name| name_of(folder).starts_with(name));
    for folder in FOLDERS.iter().filter(keeps_parameters) {
        let case = case(folder);
        let ours = slopes.call((case.model, case.inputs)).weights;
        for (name, theirs) in io::read_safetensors(folder.join("gradients.safetensors")).unwrap() {
            let size = theirs.abs().max(..).item::<f32>().unwrap();
            let is_close = |ours: &Tensor| {
                ours.size() == theirs.size()
                    && ours
                        .reshape(theirs.shape())
                        .isclose(&theirs, 0.0, 1e-3 * f64::from(size) + 1e-7)
                        .all(..)
                        .item::<bool>()
                        .unwrap()
            };
            // They rename a tensor that they transpose or reshape.
            let found = ours
                .get(&name)
                .map_or_else(|| ours.values().any(|ours| is_close(&ours.transpose()) || is_close(ours)), is_close);
            assert!(found, "{}: {name}", name_of(folder));
        }
    }
}

#[test]
#[ignore = "needs Python with PyTorch and ONNX Runtime"]
fn they_can_be_fine_tuned() {
    #[trace]
    fn step(model: &mut Model, adam: &mut Adam<Model>, inputs: &Named) -> Tensor {
        let (value, slopes) = value_and_grad(|model| loss(model, inputs), model);
        adam.step(model, &slopes, 0.02);
        value
    }
    for folder in
        FOLDERS.iter().filter(|folder| ["bert-dynamo", "recurrent-script", "resnet-dynamo"].contains(&name_of(folder)))
    {
        let Case { model, inputs, .. } = case(folder);
        let mut model = model.freeze(|name| name.contains("embed"));
        let frozen = model.buffers.clone();
        let mut adam = Adam::new(&model);
        let losses = Vec::from_iter((0..20).map(|_| step(&mut model, &mut adam, &inputs).item::<f32>().unwrap()));
        assert!(losses[19] < losses[0] / 2.0, "{}: {losses:?}", name_of(folder));
        assert!(frozen.iter().all(|(name, kept)| kept.eq(&model.buffers[name]).all(..).item::<bool>().unwrap()));
    }
}
