//! `tf.Example` messages.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use prost::Message;

use super::files::{bad_data, place};
use super::tfrecord::records;
use crate::base::Result;
use crate::data::Dataset;

/// The `tf.Example` messages of a TFRecord file, read as [`tfrecord`](crate::data::tfrecord) reads it.
///
/// ```no_run
/// use tracewright::prelude::*;
///
/// let pixels = tracewright::data::examples("train.tfrecord.gz").try_map_host(|example| {
///     let image = example.floats("image")?;
///     Ok(Tensor::from_vec(image.to_vec(), [image.len()]))
/// });
/// ```
pub fn examples(path: impl AsRef<Path>) -> Dataset<Example> {
    records("examples", path.as_ref(), |bytes, path, number| {
        let message =
            ExampleMessage::decode(&bytes[..]).map_err(|error| bad_data(format!("not a tf.Example: {error}")))?;
        Ok(Example { features: message.features.unwrap_or_default().by_name, path: path.clone(), number })
    })
}

/// A `tf.Example`: lists of integers, floats or byte strings, by name.
///
/// Asking for a feature that is absent, or as the wrong kind, is an error that names the file and record. A feature
/// of no kind is an empty list of every kind.
#[derive(Clone, Debug)]
pub struct Example {
    features: BTreeMap<String, Feature>,
    path: Arc<Path>,
    number: usize,
}

impl Example {
    /// The names of the features, in sorted order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.features.keys().map(String::as_str)
    }

    /// A feature that holds integers.
    pub fn ints(&self, name: &str) -> Result<&[i64]> {
        self.list(name, |kind| if let Kind::Ints(list) = kind { Some(&list.values) } else { None })
    }

    /// A feature that holds floats.
    pub fn floats(&self, name: &str) -> Result<&[f32]> {
        self.list(name, |kind| if let Kind::Floats(list) = kind { Some(&list.values) } else { None })
    }

    /// A feature that holds byte strings.
    pub fn bytes(&self, name: &str) -> Result<&[Vec<u8>]> {
        self.list(name, |kind| if let Kind::Bytes(list) = kind { Some(&list.values) } else { None })
    }

    fn list<T>(&self, name: &str, values: fn(&Kind) -> Option<&Vec<T>>) -> Result<&[T]> {
        let refuse = |why: String| bad_data(why).context(place(&self.path, "record", self.number));
        let absent = || refuse(format!("there is no feature {name:?} among {:?}", self.features.keys()));
        let Some(kind) = &self.features.get(name).ok_or_else(absent)?.kind else { return Ok(&[]) };
        let held = match kind {
            Kind::Bytes(_) => "bytes",
            Kind::Floats(_) => "floats",
            Kind::Ints(_) => "ints",
        };
        let wrong = || refuse(format!("the feature {name:?} holds {held}")).help(format!("read it with `{held}`"));
        Ok(values(kind).ok_or_else(wrong)?)
    }
}

// The messages of TensorFlow's example.proto and feature.proto.

#[derive(Message)]
struct ExampleMessage {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
}

#[derive(Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    by_name: BTreeMap<String, Feature>,
}

#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(oneof = "Kind", tags = "1, 2, 3")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Bytes(BytesList),
    #[prost(message, tag = "2")]
    Floats(FloatList),
    #[prost(message, tag = "3")]
    Ints(IntList),
}

#[derive(Clone, PartialEq, Message)]
struct BytesList {
    #[prost(bytes = "vec", repeated, tag = "1")]
    values: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
struct FloatList {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
struct IntList {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}
