//! Turns a CSV file into shuffled batches of standardised features and label ids.
//!
//!     cargo run --release --example csv_batches -- FILE LABEL_COLUMN [FEATURE_COLUMN...]
//!
//! With no feature columns named, it takes those whose first cells are numbers.

use std::process::ExitCode;

use tracewright::data::Csv;
use tracewright::prelude::*;
use tracewright::{Error, ErrorKind, Result};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, label, features @ ..] = &arguments[..] else {
        eprintln!("usage: csv_batches FILE LABEL_COLUMN [FEATURE_COLUMN...]");
        return ExitCode::from(2);
    };
    // Other dialects are options of `Csv`, as in `.delimiter(';').decimal(',')`.
    run(Csv::new(path), label, features).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(file: Csv, label: &str, features: &[String]) -> Result<()> {
    let features = if features.is_empty() { numeric_columns(&file, label)? } else { features.to_vec() };
    let classes = file.vocabulary(label)?;
    println!("features: {features:?}");
    println!("classes: {:?}", classes.tokens().collect::<Vec<_>>());
    let labels = file.clone().ids(label, &classes).tensors([label], DType::I32);
    let rows = file.tensors(&features, DType::F64).zip(&labels);

    // The first pass finds each feature's mean and variance, and reports the rows that cannot be used.
    let (mut count, mut mean) = (0.0, Tensor::zeros([features.len()], DType::F64));
    let mut squares = mean.clone();
    for batch in rows.batch(1024) {
        match batch {
            Ok((x, _)) => {
                count += x.dim(0) as f64;
                let offsets = &x - &mean;
                mean += offsets.sum(0) / count;
                squares += (offsets * (x - &mean)).sum(0);
            }
            Err(error) => eprintln!("left out: {error}"),
        }
    }
    if count == 0.0 {
        return Err(Error::new(ErrorKind::Data, "no row can be used"));
    }
    println!("{count} rows, with means {mean}");

    let scale = (squares / count + 1e-12).rsqrt();
    let batches = rows
        .skip_errors()
        .shuffle_buffer(10_000, 0)
        .map(move |(x, y)| (((x - &mean) * &scale).cast(DType::F32), y.i(0)))
        .batch(32)
        .prefetch(2);
    println!("\n{}\n", batches.explain());
    let mut total = 0;
    for batch in batches {
        let (x, y) = batch?;
        if total == 0 {
            println!("first batch: features {:?}, labels {y}", x.shape());
        }
        total += 1;
    }
    println!("{total} batches");
    Ok(())
}

/// The columns, other than the label, whose first cells that are not missing are mostly numbers.
fn numeric_columns(file: &Csv, label: &str) -> Result<Vec<String>> {
    let sample = file.records().take(100).iter().collect::<Result<Vec<_>>>()?;
    let is_numeric = |name: &String| {
        let numbers = sample.iter().filter(|record| matches!(record.get::<f64>(name), Ok(Some(_)))).count();
        name != label && numbers > sample.iter().filter(|record| record.get::<f64>(name).is_err()).count()
    };
    let columns: Vec<_> =
        sample.iter().take(1).flat_map(|record| record.columns().to_vec()).filter(is_numeric).collect();
    if columns.is_empty() { Err(Error::new(ErrorKind::Data, "no column of numbers was found")) } else { Ok(columns) }
}
