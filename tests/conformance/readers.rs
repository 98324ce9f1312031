//! The file readers, on files that other tools wrote.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};
use tracewright::Result;
use tracewright::data::{self, Csv, Example};
use tracewright::prelude::*;

use crate::test_data;

fn read_json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(test_data(path)).unwrap()).unwrap()
}

fn all<T: Send + 'static>(data: &Dataset<T>) -> Vec<T> {
    data.iter().collect::<Result<_>>().unwrap()
}

fn whole(data: &Dataset<Tensor>) -> Tensor {
    all(&data.batch(usize::MAX)).remove(0)
}

fn float(value: f64) -> Value {
    if value.is_finite() { json!(value) } else { json!(value.to_string().to_lowercase()) }
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn csv_spectrum() {
    let files: Vec<PathBuf> =
        test_data("csv-spectrum/csvs").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 11);
    for path in files {
        let rows = data::csv(&path).map_host(|row| {
            let cell = |name: &String| (name.clone(), row.get::<String>(name).unwrap().unwrap_or_default());
            row.columns().iter().map(cell).collect::<BTreeMap<_, _>>()
        });
        let name = path.file_stem().unwrap().display();
        assert_eq!(json!(all(&rows)), read_json(&format!("csv-spectrum/json/{name}.json")), "{name}");
    }
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn penguins() {
    let mut masses = Vec::new();
    for (name, columns, missing, mass) in
        [("penguins", 8, 19, "body_mass_g"), ("penguins_raw", 17, 336, "Body Mass (g)")]
    {
        let file = Csv::new(test_data(&format!("penguins/{name}.csv")));
        let rows = all(&file.records());
        let cells = rows.iter().flat_map(|row| (0..columns).map(|column| row.get::<String>(column).unwrap()));
        assert_eq!(
            (rows.len(), rows[0].columns().len(), cells.filter(Option::is_none).count()),
            (344, columns, missing)
        );
        masses.push(whole(&file.tensors([mass], DType::I64).skip_errors()).to_vec::<i64>().unwrap());
    }
    assert_eq!((masses[0].len(), masses[0].iter().sum::<i64>(), &masses[0]), (342, 1_437_000, &masses[1]));
    let species = Csv::new(test_data("penguins/penguins.csv")).vocabulary("species").unwrap();
    assert_eq!(species.tokens().collect::<Vec<_>>(), ["Adelie", "Chinstrap", "Gentoo"]);
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn optdigits_give_the_published_nearest_neighbour_accuracy() {
    let read =
        |name| whole(&Csv::new(test_data(&format!("optdigits/{name}"))).header(false).tensors(0..65, DType::F32));
    let [train, test, packed] = ["optdigits.tra", "optdigits.tes", "digits.csv.gz"].map(read);
    assert_eq!((train.shape(), test.shape()), (&[3823, 65][..], &[1797, 65][..]));
    assert_eq!(test.to_vec::<f32>().unwrap(), packed.to_vec::<f32>().unwrap());
    let accuracy = jit(|(train, test): (Tensor, Tensor)| {
        let (known, unknown) = (train.i((.., ..64)), test.i((.., ..64)));
        let nearest = (unknown.matmul(known.swapaxes(0, 1)) * 2.0 - known.square().sum(1)).argmax(1);
        train.i((.., 64)).i(&nearest).eq(test.i((.., 64))).cast(DType::F32).mean(..)
    });
    assert_eq!(format!("{:.2}", 100.0 * accuracy.call((train, test)).item::<f32>().unwrap()), "98.00");
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn mnist() {
    for (part, expected) in read_json("mnist/expected.json").as_object().unwrap() {
        let images = whole(&data::idx(test_data(&format!("mnist/{part}-images-idx3-ubyte.gz"))));
        let labels =
            data::read_idx(test_data(&format!("mnist/{part}-labels-idx1-ubyte.gz"))).unwrap().to_vec::<u8>().unwrap();
        let found = json!({
            "shape": images.shape(),
            "pixel_sum": images.to_vec::<u8>().unwrap().into_iter().map(u64::from).sum::<u64>(),
            "first_labels": labels[..10],
            "label_counts": (0..10).map(|digit| labels.iter().filter(|&&label| label == digit).count()).collect::<Vec<_>>(),
        });
        assert_eq!(&found, expected);
    }
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn shakespeare() {
    let path = test_data("tinyshakespeare/input.txt");
    let lines = all(&data::lines(&path));
    assert!(lines.len() == 40_000 && lines.join("\n") + "\n" == std::fs::read_to_string(path).unwrap());
}

#[track_caller]
fn assert_array(name: &str, tensor: &Tensor, expected: &Value) {
    let dtype = tensor.dtype().to_string();
    let (dtype, data) = match dtype.split_at(1) {
        ("f", bits) => {
            (format!("float{bits}"), tensor.cast(DType::F64).to_vec().unwrap().into_iter().map(float).collect())
        }
        ("c", bits) => {
            let numbers = tensor.cast(DType::C128).to_vec::<Complex<f64>>().unwrap();
            (format!("complex{bits}"), numbers.iter().map(|z| json!([float(z.re), float(z.im)])).collect())
        }
        ("i", bits) => (format!("int{bits}"), json!(tensor.cast(DType::I64).to_vec::<i64>().unwrap())),
        ("u", bits) => (format!("uint{bits}"), json!(tensor.cast(DType::U64).to_vec::<u64>().unwrap())),
        _ => (dtype.clone(), json!(tensor.to_vec::<bool>().unwrap())),
    };
    let expected = json!([expected["dtype"], expected["shape"], expected["data"]]);
    assert_eq!(json!([dtype, tensor.shape(), data]), expected, "{name}");
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn numpy_files() {
    for (name, expected) in read_json("npy/expected.json").as_object().unwrap() {
        let path = test_data(&format!("npy/{name}"));
        if let Some(arrays) = expected["arrays"].as_object() {
            let archive = data::read_npz(path).unwrap();
            assert_eq!(archive.len(), arrays.len(), "{name}");
            arrays.iter().for_each(|(entry, expected)| assert_array(entry, &archive[entry], expected));
        } else if name.starts_with("nonnumeric") {
            assert!(data::read_npy(path).unwrap_err().to_string().contains("which a tensor cannot hold"), "{name}");
        } else {
            assert_array(name, &data::read_npy(&path).unwrap(), expected);
            if expected["shape"][0].as_u64() > Some(0) {
                assert_array(name, &whole(&data::npy(&path)), expected);
            }
        }
    }
}

fn features(example: &Example) -> Value {
    let hex = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let feature = |name| match (example.ints(name), example.floats(name), example.bytes(name)) {
        (Ok(_), Ok(_), Ok(_)) => json!({}),
        (Ok(ints), ..) => json!({ "int64": ints }),
        (_, Ok(floats), _) => json!({ "float": floats.iter().map(|&value| float(value.into())).collect::<Value>() }),
        (.., bytes) => json!({ "bytes_hex": bytes.unwrap().iter().map(hex).collect::<Value>() }),
    };
    example.names().map(|name| (name, feature(name))).collect()
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn tfrecord_files() {
    for (name, about) in read_json("tfrecord/index.json").as_object().unwrap() {
        let path = test_data(&format!("tfrecord/{name}"));
        let records = data::tfrecord(&path).zip(&data::examples(&path));
        let found =
            all(&records.map_host(|(bytes, example)| json!({ "length": bytes.len(), "features": features(&example) })));
        let expected = data::lines(path.with_file_name(about["expected"].as_str().unwrap()));
        assert_eq!(found, all(&expected.map_host(|line| line.parse::<Value>().unwrap())), "{name}");
        assert_eq!(about["records"], found.len());
    }
}
