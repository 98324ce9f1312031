//! Parquet files as PyArrow writes them, whole and damaged.

use tracewright::data::Parquet;

use super::*;

const CODECS: [&str; 6] = ["none", "snappy", "gzip", "zstd", "lz4", "brotli"];

fn kinds(columns: &[&str]) -> Parquet {
    Parquet::new(stored("kinds.parquet"), columns.iter().copied())
}

#[test]
fn numbers_and_lists_keep_their_dtypes_and_values() {
    let expected: [(&str, DType, [&[f64]; 3]); 7] = [
        ("flag", DType::Bool, [&[1.], &[0.], &[1.]]),
        ("small", DType::I8, [&[-128.], &[0.], &[127.]]),
        ("word", DType::U32, [&[u32::MAX.into()], &[0.], &[1.]]),
        ("large", DType::U64, [&[u64::MAX as f64], &[0.], &[1.]]),
        ("half", DType::F16, [&[1.5], &[-2.], &[0.]]),
        ("price", DType::F64, [&[-1.25], &[300.5], &[1.]]),
        ("gaps", DType::F32, [&[1.5, 1.], &[1.], &[2.5]]),
    ];
    for (name, dtype, values) in expected {
        let tensors = all(&kinds(&[name]).fill_missing(1.0).rows().try_map_host(move |row| row.tensor(name)));
        assert!(tensors.iter().all(|x| x.dtype() == dtype && x.rank() == usize::from(name.ends_with('s'))), "{name}");
        assert_eq!(
            Vec::from_iter(tensors.iter().map(|x| x.cast(DType::F64).to_vec::<f64>().unwrap())),
            values,
            "{name}"
        );
    }
    let with_lists = kinds(&["small", "tokens"]).fill_missing(1.0).tensors(DType::I16);
    assert_eq!(outcomes(&with_lists), [Some(vec![-128, 1, 2, 3]), Some(vec![0]), None]);
    assert_mentions(first_error(&with_lists), &["row 3", "the list is null"]);
}

#[test]
fn texts_bytes_and_fields_are_read() {
    let rows = all(&kinds(&["name", "tags", "image.bytes"]).rows());
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.text("name").unwrap())), [Some("Zoë"), None, Some("x")]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.bytes("image.bytes").unwrap())),
        [Some(&[255, 0][..]), None, None]
    );
    assert_eq!(rows[0].texts("tags").unwrap(), [Some("a"), None]);
    assert_mentions(rows[0].text("image.bytes").unwrap_err(), &["row 1", "not UTF-8"]);
    assert_mentions(rows[0].text("tags").unwrap_err(), &["lists of text"]);
    assert_mentions(rows[0].tensor("small").unwrap_err(), &["not among the chosen"]);
}

#[test]
fn a_bad_value_fails_its_row_and_a_bad_column_the_file() {
    assert_mentions(first_error(&kinds(&["flag"]).tensors(DType::F32)), &["kinds.parquet, row 3", "\"flag\"", "null"]);
    assert_mentions(first_error(&kinds(&["small"]).tensors(DType::U8)), &["row 1", "-128 does not fit u8"]);
    assert_eq!(batches(&kinds(&["small", "flag"]).tensors(DType::U8).skip_errors()), [[0, 0]]);
    for (column, cause) in
        [("size", "no column"), ("image", "image.path"), ("grid", "lists of lists"), ("name", "not numbers")]
    {
        assert_mentions(first_error(&kinds(&[column]).tensors(DType::F32).skip_errors()), &["kinds.parquet", cause]);
    }
}

#[test]
fn row_groups_stream_in_every_compression_and_resume() {
    let data = Parquet::new(stored("counting.parquet"), CODECS).tensors(DType::I32);
    assert_eq!(batches(&data), Vec::from_iter((0..700).map(|n| [n; 6])));
    let mut iter = data.iter();
    iter.nth(310);
    assert_eq!(flat(&data.resume(&iter.position()).unwrap().next().unwrap().unwrap()), [311; 6]);
    let too_narrow = Parquet::new(stored("counting.parquet"), ["zstd"]).tensors(DType::U8);
    assert_mentions(too_narrow.iter().last().unwrap().unwrap_err(), &["row 700"]);
}

#[test]
fn damage_is_an_error_that_names_the_file_or_changes_nothing() {
    let whole = std::fs::read(stored("counting.parquet")).unwrap();
    let footer = whole.len() - 8 - usize::from(u16::from_le_bytes([whole[whole.len() - 8], whole[whole.len() - 7]]));
    let mut rng = fastrand::Rng::with_seed(0);
    for case in 0..120 {
        let mut bytes = whole.clone();
        match case % 4 {
            0 => bytes.truncate(rng.usize(..whole.len())),
            _ => bytes[rng.usize(..footer)] ^= 1 << rng.u8(..8),
        }
        let file = file(".parquet", bytes);
        match Parquet::new(file.path(), CODECS).tensors(DType::I32).skip_errors().iter().collect::<Result<Vec<_>>>() {
            Ok(rows) => assert!(rows.iter().map(flat).eq((0..700).map(|n| [n; 6])), "case {case}"),
            Err(error) => assert_mentions(error, &[file.path().to_str().unwrap()]),
        }
    }
}
