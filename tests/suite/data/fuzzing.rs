//! Mutated files: every reader must give values or errors, and come to an end. `TRACEWRIGHT_FUZZ_CASES` runs more.

use fastrand::Rng;
use tracewright::data::{self, Csv, Position};

use super::binary_files::{EXAMPLE, IDX, npy_bytes, record};
use super::*;

fn cases() -> impl Iterator<Item = Rng> {
    (0..std::env::var("TRACEWRIGHT_FUZZ_CASES").map_or(400, |cases| cases.parse().unwrap())).map(Rng::with_seed)
}

fn mutate(rng: &mut Rng, sample: &[u8]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..5) {
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + rng.usize(..3));
        let telling: [&[u8]; 14] = [
            b"\"",
            b",",
            b"\n",
            b"\r",
            b" ",
            b"\0",
            b"\xff",
            b"\xef\xbb\xbf",
            b"-",
            b"(",
            b"\\",
            b"99999999999",
            b"0",
            b"",
        ];
        let random = [rng.u8(..)];
        bytes.splice(at..end, if rng.bool() { &random } else { telling[rng.usize(..telling.len())] }.iter().copied());
    }
    if rng.u8(..8) == 0 { gzip(bytes) } else { bytes }
}

/// No mutation can excuse an error of another kind, such as running out of memory.
fn drain<T>(items: impl IntoIterator<Item = Result<T>>) {
    for error in items.into_iter().filter_map(Result::err) {
        assert_eq!(error.kind(), ErrorKind::Data, "{error}");
    }
}

#[test]
fn mutated_text_is_read_or_refused() {
    let position = include_bytes!("stored/position-v1.txt");
    for mut rng in cases() {
        let file = file("", mutate(&mut rng, b"a,b,c\r\n1, \"2\" ,x\n\n3,4.5,\"y\"\"\n,z\"\nNA,,\xc3\xa9\n"));
        drain(data::lines(file.path()));
        drain(data::csv(file.path()).try_map_host(|row| Ok((row.get::<f32>("b")?, format!("{row:?}")))));
        drain(Csv::new(file.path()).header(false).decimal(',').tensors(0..2, DType::I8));
        drain([String::from_utf8_lossy(&mutate(&mut rng, position)).parse::<Position>()]);
    }
}

#[test]
fn mutated_binary_files_are_read_or_refused() {
    let archive = file("", "");
    data::write_npz(archive.path(), &(Tensor::from([1f32, 2.]), Tensor::from(true))).unwrap();
    let archive = std::fs::read(archive.path()).unwrap();
    let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1), }";
    for mut rng in cases() {
        let whole = mutate(&mut rng, &npy_bytes(header, &[1, 2, 3, 4]));
        let only_header = npy_bytes(&String::from_utf8_lossy(&mutate(&mut rng, header.as_bytes())), &[1, 2, 3, 4]);
        for array in [whole, only_header].map(|bytes| file("", bytes)) {
            drain(data::npy(array.path()).take(100).iter().chain([data::read_npy(array.path())]));
        }
        let array = file("", mutate(&mut rng, IDX));
        drain(data::idx(array.path()).take(100).iter().chain([data::read_idx(array.path())]));
        drain([data::read_npz(file("", mutate(&mut rng, &archive)).path())]);
        let records = [record(&mutate(&mut rng, EXAMPLE)), mutate(&mut rng, &record(EXAMPLE))].concat();
        drain(data::examples(file("", records).path()));
    }
}

#[test]
fn random_cells_written_with_quotes_read_back() {
    for mut rng in cases() {
        let mut cell =
            || (0..rng.usize(1..6)).map(|_| ["\"", ",", "\n", "\r", " ", "é", "x"][rng.usize(..7)]).collect();
        let rows: [[String; 3]; 3] = std::array::from_fn(|_| std::array::from_fn(|_| cell()));
        let text = rows
            .clone()
            .map(|row| row.map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(" , "))
            .join("\r\n");
        let read = all(&Csv::new(file("", &text).path()).header(false).records());
        assert_eq!(read.iter().map(|row| row.cells().collect::<Vec<_>>()).collect::<Vec<_>>(), rows, "{text:?}");
    }
}
