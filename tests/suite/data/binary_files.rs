//! TFRecord, IDX and NumPy files, whole and damaged.

use std::collections::BTreeMap;

use tracewright::data::{examples, idx, npy, read_idx, read_npy, read_npz, tfrecord, write_npy, write_npz};

use super::*;

/// A tf.Example with the feature "n" holding the integers 1 and 2.
pub const EXAMPLE: &[u8] = b"\x0a\x0d\x0a\x0b\x0a\x01n\x12\x06\x1a\x04\x0a\x02\x01\x02";

/// Two rows of two big-endian i16.
pub const IDX: &[u8] = b"\0\0\x0b\x02\0\0\0\x02\0\0\0\x02\0\x01\x01\0\xff\xff\0\x04";

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()].concat()
}

pub fn record(bytes: &[u8]) -> Vec<u8> {
    [with_checksum(&(bytes.len() as u64).to_le_bytes()), with_checksum(bytes)].concat()
}

pub fn npy_bytes(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn a_damaged_record_fails_alone() {
    let mut damaged = record(EXAMPLE);
    damaged[14] ^= 1;
    let file = file(".tfrecord", [record(EXAMPLE), damaged, record(b"\xff"), record(EXAMPLE)].concat());
    let items: Vec<_> = examples(file.path()).iter().collect();
    let [Ok(first), Err(checksum), Err(message), Ok(last)] = &items[..] else { panic!("{items:?}") };
    assert_eq!((first.ints("n").unwrap(), last.ints("n").unwrap()), (&[1, 2][..], &[1, 2][..]));
    assert_mentions(checksum, &["record 2", "checksum"]);
    assert_mentions(message, &["record 3", "not a tf.Example"]);
    assert_mentions(last.floats("n").unwrap_err(), &["record 4", "holds ints"]);
    assert_mentions(last.ints("m").unwrap_err(), &["no feature \"m\" among [\"n\"]"]);
}

#[test]
fn a_record_length_that_looks_like_compression_is_not_taken_for_it() {
    for len in [0x8b1f, 0x9c78] {
        assert_eq!(all(&tfrecord(file(".tfrecord", record(&vec![7; len])).path())), [vec![7; len]]);
    }
}

#[test]
fn a_truncated_file_is_an_error_at_every_length() {
    let array = npy_bytes("{'descr': '<u1', 'fortran_order': False, 'shape': (3,)}", &[1, 2, 3]);
    type Read = fn(&std::path::Path) -> String;
    let formats: [(&[u8], Read); 5] = [
        (&record(EXAMPLE), |path| first_error(&tfrecord(path).skip_errors())),
        (IDX, |path| first_error(&idx(path).skip_errors())),
        (IDX, |path| read_idx(path).unwrap_err().to_string()),
        (&array, |path| first_error(&npy(path).skip_errors())),
        (&array, |path| read_npy(path).unwrap_err().to_string()),
    ];
    for (whole, read) in formats {
        let packed = gzip(whole);
        let cuts = (1..whole.len()).flat_map(|len| [whole[..len].to_vec(), gzip(&whole[..len])]);
        for cut in cuts.chain((2..packed.len()).map(|len| packed[..len].to_vec())) {
            assert_mentions(read(file(".bin", cut).path()), &[".bin", "truncated"]);
        }
    }
}

#[test]
fn a_header_that_claims_too_much_is_refused_before_allocating() {
    let terabytes = b"\0\0\x08\x02\x00\x40\0\0\x00\x40\0\0abc";
    for contents in [terabytes.to_vec(), gzip(terabytes), [b"\0\0\x08\x04", &[0xff; 16][..]].concat()] {
        assert_eq!(read_idx(file("", contents).path()).unwrap_err().kind(), ErrorKind::Data);
    }
    let shaped = |shape: &str| npy_bytes(&format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}"), &[]);
    let nested = "(".repeat(4000);
    let shapes =
        ["(1099511627776,)", "(4294967296, 4294967296)", "(0, 1099511627776, 1099511627776)", "(-1,)", &nested];
    for contents in shapes.map(shaped).into_iter().chain([b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec()]) {
        assert_eq!(read_npy(file("", contents).path()).unwrap_err().kind(), ErrorKind::Data);
    }
    let huge = file("", with_checksum(&u64::MAX.to_le_bytes()));
    assert_mentions(first_error(&tfrecord(huge.path())), &["record 1", "limit of 1 GiB"]);
}

#[test]
fn an_array_file_streams_its_rows_and_knows_their_number() {
    let packed = file(".gz", gzip(IDX));
    assert_eq!((idx(packed.path()).len(), batches(&idx(packed.path()))), (Some(2), vec![vec![1, 256], vec![-1, 4]]));
    let by_columns =
        file("", npy_bytes("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3)}", &[1, 4, 2, 5, 3, 6]));
    assert_eq!(batches(&npy(by_columns.path())), [[1, 2, 3], [4, 5, 6]]);
    assert_mentions(read_idx(file("", [IDX, b"x"].concat()).path()).unwrap_err(), &["too long"]);
}

#[test]
fn written_arrays_read_back() {
    let file = file("", "");
    let grid = Tensor::arange(600, DType::I32).reshape([2, 300]).swapaxes(0, 1);
    let tensors =
        [grid.clone(), grid.gt(9), grid.cast(DType::F16), Tensor::from(7u64), Tensor::zeros([0, 2], DType::F64)];
    let contents = |x: &Tensor| (x.dtype(), x.shape().to_vec(), flat(x));
    for tensor in &tensors {
        write_npy(file.path(), tensor).unwrap();
        assert_eq!(contents(&read_npy(file.path()).unwrap()), contents(tensor));
    }
    let group = BTreeMap::from([("layers".to_owned(), tensors.to_vec())]);
    write_npz(file.path(), &group).unwrap();
    assert_mentions(write_npz(file.path(), &grid.cast(DType::BF16)).unwrap_err(), &["no bf16"]);
    let archive = read_npz(file.path()).unwrap();
    assert_eq!(archive.len(), tensors.len());
    for (index, tensor) in tensors.iter().enumerate() {
        assert_eq!(contents(&archive[&format!("layers.{index}")]), contents(tensor));
    }
}

#[test]
fn zlib_streams_end_to_end_are_read_to_the_last() {
    let packed = |bytes: &[u8]| {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&record(bytes)).unwrap();
        encoder.finish().unwrap()
    };
    let both = [packed(b"one"), packed(b"two")].concat();
    assert_eq!(all(&tfrecord(file("", &both).path())), [b"one", b"two"]);
    assert_mentions(first_error(&tfrecord(file("", [&both[..], b"junk"].concat()).path())), &["damaged"]);
    assert_mentions(first_error(&tfrecord(file("", &both[..both.len() - 2]).path())), &["truncated"]);
}

#[test]
fn a_header_from_python_2_is_read() {
    let bytes = npy_bytes("{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }", &[1, 2, 3, 4, 5, 6]);
    assert_eq!(read_npy(file(".npy", bytes).path()).unwrap().shape(), [2, 3]);
}

#[test]
fn strings_in_an_archive_leave_its_numbers_readable() {
    let archive = |descriptions: &[&str]| {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (index, descr) in descriptions.iter().enumerate() {
            archive.start_file(format!("{index}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
            let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': (1,)}}");
            archive.write_all(&npy_bytes(&header, &[7, 0, 0, 0])).unwrap();
        }
        read_npz(file(".npz", archive.finish().unwrap().into_inner()).path())
    };
    let arrays = archive(&["'<U1'", "'<i4'", "[('a', '<i4')]", "'|O'"]).unwrap();
    assert_eq!((arrays.len(), arrays["1"].item::<i32>().unwrap()), (1, 7));
    assert_mentions(archive(&["'<U1'"]).unwrap_err(), &["0.npy", "<U1"]);
}
