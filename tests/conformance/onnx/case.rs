//! One line of `cases.jsonl`: reading it, giving an op its arguments, and checking the results.

use serde_json::Value;
use tracewright::prelude::*;

/// NumPy's name, ONNX's code and the dtype.
const DTYPES: [(&str, i64, DType); 13] = [
    ("float32", 1, DType::F32),
    ("uint8", 2, DType::U8),
    ("int8", 3, DType::I8),
    ("uint16", 4, DType::U16),
    ("int16", 5, DType::I16),
    ("int32", 6, DType::I32),
    ("int64", 7, DType::I64),
    ("bool", 9, DType::Bool),
    ("float16", 10, DType::F16),
    ("float64", 11, DType::F64),
    ("uint32", 12, DType::U32),
    ("uint64", 13, DType::U64),
    ("bfloat16", 16, DType::BF16),
];

/// Two roundings of a `bfloat16` can differ by this much, which is more than the tolerance that the cases state.
const BF16_STEP: f64 = 1.0 / 128.0;

/// `None` is an omitted optional input.
pub type Inputs = Vec<Option<Tensor>>;

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub op: String,
    pub opset: i64,
    pub inputs: Inputs,
    outputs: Vec<Option<Tensor>>,
    attributes: Value,
    /// The inputs as they were written, for those that decide a shape and so must be known while tracing.
    written: Value,
    rtol: f64,
    atol: f64,
}

impl Case {
    /// The case, or the reason why it cannot be run.
    pub fn parse(json: &Value) -> Result<Self, String> {
        let tensors = |list: &Value| -> Result<Inputs, String> {
            items(list).iter().map(|item| (!item.is_null()).then(|| tensor(item)).transpose()).collect()
        };
        if let Some(code) = json["attributes"]["to"].as_i64() {
            dtype_of_code(code).ok_or(format!("there is no dtype for ONNX's type {code}"))?;
        }
        Ok(Self {
            name: json["name"].as_str().unwrap().into(),
            op: json["op"].as_str().unwrap().into(),
            opset: json["opset"].as_i64().unwrap(),
            inputs: tensors(&json["inputs"])?,
            outputs: tensors(&json["outputs"])?,
            attributes: json["attributes"].clone(),
            written: json["inputs"].clone(),
            rtol: float(&json["rtol"]),
            atol: float(&json["atol"]),
        })
    }

    pub fn check(&self, results: &[Tensor]) -> Result<(), String> {
        for (position, want) in self.outputs.iter().enumerate() {
            let Some(want) = want else { continue };
            let got = results.get(position).ok_or(format!("output {position} is missing"))?;
            if !self.agree(got, want).map_err(|error| error.to_string())? {
                return Err(format!("output {position} is\n{got:?}\nand should be\n{want:?}"));
            }
        }
        Ok(())
    }

    fn agree(&self, got: &Tensor, want: &Tensor) -> tracewright::Result<bool> {
        if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
            return Ok(false);
        }
        if !want.dtype().is_float() {
            return Ok(got.cast(DType::I64).to_vec::<i64>()? == want.cast(DType::I64).to_vec::<i64>()?);
        }
        let rtol = if want.dtype() == DType::BF16 { self.rtol.max(BF16_STEP) } else { self.rtol };
        let (got, want) = (got.cast(DType::F64).to_vec::<f64>()?, want.cast(DType::F64).to_vec::<f64>()?);
        Ok(got.into_iter().zip(want).all(|(got, want)| match want.is_finite() {
            true => (got - want).abs() <= self.atol + rtol * want.abs(),
            false => got == want || (got.is_nan() && want.is_nan()),
        }))
    }
}

/// A case's op, with inputs that are either its own or traced stand-ins.
pub struct Node<'a> {
    pub case: &'a Case,
    pub inputs: &'a Inputs,
}

impl Node<'_> {
    pub fn x(&self) -> &Tensor {
        self.input(0)
    }

    pub fn input(&self, position: usize) -> &Tensor {
        self.optional(position).unwrap()
    }

    pub fn optional(&self, position: usize) -> Option<&Tensor> {
        self.inputs.get(position)?.as_ref()
    }

    pub fn all_inputs(&self) -> Vec<&Tensor> {
        self.inputs.iter().flatten().collect()
    }

    pub fn output_count(&self) -> usize {
        self.case.outputs.len()
    }

    /// The values of an input that decides a shape, or of the attribute `name` that earlier opsets had in its place.
    pub fn known(&self, position: usize, name: &str) -> Option<Vec<i64>> {
        let data = self.case.written[position]["data"].as_array();
        data.map(|data| data.iter().map(integer).collect()).or_else(|| self.ints(name))
    }

    pub fn known_float(&self, position: usize) -> f64 {
        float(&self.case.written[position]["data"][0])
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        match &self.case.attributes[name] {
            Value::Null => None,
            Value::Array(list) => Some(list.iter().map(integer).collect()),
            one => Some(vec![integer(one)]),
        }
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.case.attributes[name].as_i64().unwrap_or(default)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.case.attributes[name].as_f64().unwrap_or(default)
    }

    pub fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.case.attributes[name].as_str().unwrap_or(default)
    }

    pub fn target_dtype(&self) -> DType {
        dtype_of_code(self.int("to", 0)).unwrap()
    }

    /// The attribute `axis`, counted from the front of the first input.
    pub fn axis(&self, default: i64) -> usize {
        from_front(self.int("axis", default), self.x().rank())
    }
}

pub fn from_front(position: i64, len: usize) -> usize {
    (if position < 0 { position + len as i64 } else { position }) as usize
}

pub fn sizes(values: &[i64]) -> Vec<usize> {
    values.iter().map(|&value| value.try_into().unwrap()).collect()
}

/// 16-bit floats as `F32`, in which ONNX computes its composed ops.
pub fn stashed(x: &Tensor) -> Tensor {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.cast(DType::F32) } else { x.clone() }
}

fn dtype_of_code(code: i64) -> Option<DType> {
    DTYPES.iter().find(|row| row.1 == code).map(|row| row.2)
}

fn tensor(json: &Value) -> Result<Tensor, String> {
    let name = &json["dtype"];
    let &(.., dtype) = DTYPES.iter().find(|row| name == row.0).ok_or(format!("there is no dtype for {name}"))?;
    let (data, shape) = (items(&json["data"]), sizes(&items(&json["shape"]).iter().map(integer).collect::<Vec<_>>()));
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
