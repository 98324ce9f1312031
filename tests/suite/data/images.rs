//! PNG and JPEG files as Pillow saves them, whole and damaged, and folders of them.

use std::fs;

use tracewright::data::{ImageFolder, decode_image, read_image};

use super::*;

const FILES: [&str; 7] = [
    "red-alpha.png",
    "red-palette.png",
    "grey-16.png",
    "grey.jpg",
    "red-progressive.jpg",
    "red-cmyk.jpg",
    "red-turned.jpg",
];

#[test]
fn every_kind_of_image_comes_upright_in_three_channels() {
    for name in FILES {
        let image = read_image(stored(name)).unwrap();
        assert_eq!((image.shape(), image.dtype()), (&[16, 32, 3][..], DType::U8), "{name}");
        let left = Tensor::from(if name.starts_with("red") { [200, 0, 0] } else { [200; 3] });
        let expected = Tensor::arange(32, DType::I32).lt(16).expand_dims(1).select(left, 0);
        let error = number(&(image.cast(DType::I32) - expected).abs().max(..));
        assert!(error <= if name.ends_with("png") { 0 } else { 3 }, "{name} is off by {error}");
    }
}

#[test]
fn a_cut_image_is_an_error_unless_it_has_all_its_pixels() {
    for name in FILES {
        let bytes = fs::read(stored(name)).unwrap();
        let whole = flat(&decode_image(&[&bytes[..], b"\xff\xda more"].concat()).unwrap());
        for len in 0..bytes.len() {
            assert!(decode_image(&bytes[..len]).ok().is_none_or(|image| flat(&image) == whole), "{name} at {len}");
        }
    }
}

#[test]
fn a_header_that_claims_a_huge_image_is_refused() {
    let mut jpeg = fs::read(stored("grey.jpg")).unwrap();
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..frame + 9].fill(0xfe);
    assert_mentions(decode_image(&jpeg).unwrap_err(), &["65278 x 65278", "limit"]);
    let mut png = fs::read(stored("red-alpha.png")).unwrap();
    png[16..24].copy_from_slice(&[0, 1, 0, 0, 0, 1, 0, 0]);
    let mut checksum = flate2::Crc::new();
    checksum.update(&png[12..29]);
    png[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    assert_mentions(decode_image(&png).unwrap_err(), &["65536 x 65536", "limit"]);
}

#[test]
fn a_folder_gives_its_classes_in_order_and_a_damaged_file_fails_alone() {
    let root = tempfile::tempdir().unwrap();
    assert_mentions(ImageFolder::open(&root).unwrap_err(), &["no folder in it holds"]);
    let image = fs::read(stored("grey.jpg")).unwrap();
    let kept = ["cats/deep/a.JPG", "cats/misnamed.png", "dogs/cut.jpg", "dogs/z.jpeg"];
    let passed_over =
        ["cats/._a.jpg", "cats/notes.txt", "__MACOSX/a.jpg", ".cache/a.jpg", "aside/notes.txt", "top.jpg"];
    for name in kept.iter().chain(&passed_over) {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &image[..image.len() - if name.contains("cut") { 9 } else { 0 }]).unwrap();
    }
    let folder = ImageFolder::open(&root).unwrap();
    assert_eq!(Vec::from_iter(folder.classes().tokens()), ["aside", "cats", "dogs"]);
    assert_eq!(all(&folder.files()), Vec::from_iter(kept.iter().map(|name| root.path().join(name)).zip([1, 1, 2, 2])));
    let classes = folder.files().try_map_host_parallel(2, |(path, class)| read_image(path).map(|_| class));
    assert_mentions(first_error(&classes), &["cut.jpg", "truncated"]);
    assert_eq!(all(&classes.skip_errors()), [1, 1, 2]);
}
