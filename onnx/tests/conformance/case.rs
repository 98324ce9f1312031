//! Test cases: a model, its inputs, and what it must give.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use tracewright::prelude::*;
use tracewright::{Result, io};
use tracewright_onnx::Model;

use crate::writer::{DTYPES, Message, graph, model, node};

/// Two roundings of a `bfloat16` can differ by this much, which is more than the tolerance that the cases state.
const BF16_STEP: f64 = 1.0 / 128.0;

pub type Named = BTreeMap<String, Tensor>;

pub struct Case {
    pub model: Model,
    pub inputs: Named,
    outputs: Named,
    rtol: f64,
    atol: f64,
}

impl Case {
    /// A line of `cases.jsonl`, as a model of one node. It is `None` if a dtype has no tensor.
    pub fn parse(json: &Value) -> Option<Result<Self>> {
        let named = |prefix: &str, list: &Value| -> Option<(String, Named)> {
            let mut names = String::new();
            let mut tensors = Named::new();
            for (position, item) in items(list).iter().enumerate() {
                let name = if item.is_null() { "_".into() } else { format!("{prefix}{position}") };
                names += &format!("{name} ");
                if !item.is_null() {
                    tensors.insert(name, tensor(item).ok()?);
                }
            }
            Some((names, tensors))
        };
        let (given, inputs) = named("x", &json["inputs"])?;
        let (made, outputs) = named("y", &json["outputs"])?;
        let attributes = json["attributes"].as_object().unwrap();
        let only =
            attributes.iter().fold(node(&format!("{made}= {} {given}", json["op"].as_str().unwrap())), with_attribute);
        // A case has the opset in which its op last changed.
        let file = model(
            json["opset"].as_i64().unwrap().max(7),
            graph(&given.replace('_', ""), [only], &made.replace('_', "")),
        );
        Some(Model::from_bytes(file.0).map(|model| Self {
            model,
            inputs,
            outputs,
            rtol: float(&json["rtol"]),
            atol: float(&json["atol"]),
        }))
    }

    /// A folder that one of the scripts wrote.
    pub fn read(folder: &Path, rtol: f64, atol: f64) -> Result<Self> {
        let [inputs, outputs] =
            ["inputs", "outputs"].map(|name| io::read_safetensors(folder.join(format!("{name}.safetensors"))).unwrap());
        Ok(Self { model: Model::load(folder.join("model.onnx"))?, inputs, outputs, rtol, atol })
    }

    pub fn check_eager(&self) -> Result<(), String> {
        self.check(self.model.forward(&self.inputs)).map_err(|fault| format!("eager: {fault}"))
    }

    /// If it is `whole`, it may not read a value.
    pub fn check_traced(&self, whole: bool) -> Result<(), String> {
        let traced = jit(|(model, inputs): (Model, Named)| model.forward(&inputs).unwrap());
        let traced = if whole { traced.whole() } else { traced };
        self.check(traced.try_call((self.model.clone(), self.inputs.clone())))
            .map_err(|fault| format!("traced: {fault}"))
    }

    fn check(&self, results: Result<Named>) -> Result<(), String> {
        let results = results.map_err(|error| error.to_string())?;
        let wrong = self.outputs.iter().find(|(name, want)| !self.agree(&results[*name], want));
        wrong.map_or(Ok(()), |(name, want)| Err(format!("{name} is\n{:?}\nand should be\n{want:?}", results[name])))
    }

    fn agree(&self, got: &Tensor, want: &Tensor) -> bool {
        let all = |holds: Tensor| holds.all(..).item::<bool>().unwrap();
        match want.dtype() {
            dtype if (got.dtype(), got.shape()) != (dtype, want.shape()) => false,
            dtype if dtype.is_float() => {
                let rtol = if dtype == DType::BF16 { self.rtol.max(BF16_STEP) } else { self.rtol };
                all(got.isclose(want, rtol, self.atol) | (got.isnan() & want.isnan()))
            }
            _ => all(got.eq(want)),
        }
    }
}

fn with_attribute(node: Message, (name, value): (&String, &Value)) -> Message {
    match value {
        Value::String(text) => node.attribute(name, 3, Message::default().bytes(4, text)),
        Value::Array(list) => node.with_ints(name, &Vec::from_iter(list.iter().map(integer))),
        number if number.is_f64() => node.attribute(name, 1, Message::default().float(2, float(number) as f32)),
        number => node.with_int(name, integer(number)),
    }
}

fn tensor(json: &Value) -> Result<Tensor, String> {
    let name = &json["dtype"];
    let &(.., dtype) = DTYPES.iter().find(|row| name == row.0).ok_or(format!("there is no dtype for {name}"))?;
    let (data, shape) =
        (items(&json["data"]), Vec::from_iter(items(&json["shape"]).iter().map(|size| integer(size) as usize)));
    Ok(match dtype.is_float() {
        true => Tensor::from_vec(data.iter().map(float).collect(), shape).cast(dtype),
        false => Tensor::from_vec(data.iter().map(integer).collect(), shape).cast(dtype),
    })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The greatest `u64`s wrap, and a cast to `U64` brings them back.
fn integer(json: &Value) -> i64 {
    let exact = json.as_i64().or(json.as_u64().map(|value| value as i64)).or(json.as_bool().map(i64::from));
    exact.unwrap_or_else(|| float(json) as i64)
}

fn float(json: &Value) -> f64 {
    json.as_f64().unwrap_or_else(|| json.as_str().unwrap().parse().unwrap())
}
