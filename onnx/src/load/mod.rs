//! From a file's bytes to a checked graph and its tensors.

mod convert;
mod external;
mod functions;
mod fuse;
mod order;
mod proto;
mod tensors;
mod weights;

use std::ops::RangeInclusive;
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;
use tracewright::{Result, catch};

use crate::model::Function;
use crate::{Dimension, Port, ensure, invalid, within};
use convert::Converter;
pub(crate) use tensors::dtype_of;
pub(crate) use weights::Tensors;

/// A later opset may give an op another meaning.
const OPSETS: RangeInclusive<i64> = 7..=29;

/// External data is looked for beside `path`, where the bytes came from.
pub(crate) fn model(bytes: Vec<u8>, path: Option<&Path>) -> Result<(Function, Tensors)> {
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        "it is a Git LFS pointer, not the model: run `git lfs pull`"
    );
    let file = proto::Model::decode(Bytes::from(bytes))
        .map_err(|error| invalid!("it is truncated, or not an ONNX model: {error}"))?;
    let standard = file.opsets.iter().find(|opset| proto::is_standard(&opset.domain)).map(|opset| opset.version);
    // A file with only other ops goes on, to be told which those are.
    let opset = standard.or(file.opsets.iter().any(|opset| opset.version > 0).then_some(*OPSETS.end()));
    let (Some(mut graph), Some(opset)) = (file.graph, opset) else {
        return Err(invalid!("it is truncated, or not an ONNX model: it lacks a graph or an opset"));
    };
    ensure!(OPSETS.contains(&opset), "it has opset {opset}, and only {} to {} are known", OPSETS.start(), OPSETS.end());
    functions::inline(&mut graph, &file.functions)?;
    let op_counts = convert::census(&graph, opset)?;

    // Older files also list their initializers as inputs.
    let initialized = std::collections::HashSet::<_>::from_iter(graph.initializers.iter().map(|tensor| &tensor.name));
    graph.inputs.retain(|input| !initialized.contains(&input.name));
    let inputs = graph.inputs.iter().map(port).collect::<Result<_>>()?;
    let outputs = graph.outputs.iter().map(port).collect::<Result<_>>()?;
    let mut graph = catch(|| Converter::new(opset, path).graph(graph))??;
    if let Some(name) = graph.captures.first() {
        return Err(invalid!("`{name}` is used, but is not an input, an initializer or the output of a node"));
    }
    let tensors = Tensors::take(&mut graph)?;
    Ok((Function { graph, inputs, outputs, opset, op_counts }, tensors))
}

fn port(info: &proto::ValueInfo) -> Result<Port> {
    let name = info.name.clone();
    let Some(ty) = &info.ty else { return Ok(Port { name, dtype: None, shape: None }) };
    let ty = ty
        .tensor
        .as_ref()
        .ok_or_else(|| invalid!("`{name}` is not a tensor, as a model's inputs and outputs must be"))?;
    let dtype = (ty.dtype != 0)
        .then(|| dtype_of(ty.dtype.into()))
        .transpose()
        .map_err(|error| within(format_args!("`{name}`"), &error))?;
    let dimension = |given: &proto::Dimension| match given.size.map(usize::try_from) {
        Some(Ok(size)) => Dimension::Fixed(size),
        _ => Dimension::Dynamic(given.name.clone()),
    };
    Ok(Port { name, dtype, shape: ty.shape.as_ref().map(|shape| shape.dimensions.iter().map(dimension).collect()) })
}
