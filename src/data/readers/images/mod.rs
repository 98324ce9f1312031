//! PNG and JPEG images.

mod folder;

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

pub use folder::ImageFolder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::files::{bad_data, in_file};
use crate::base::{Error, Result, catch};
use crate::tensor::Tensor;

const MAX_PIXELS: u64 = 1 << 27;
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The pixels of a PNG or JPEG image as `U8 [height, width, 3]`, in the order red, green, blue.
///
/// Grey is repeated, transparency is dropped, 16 bits are rounded to 8, and a photo is turned upright as its EXIF data says.
/// An image of over 2^27 pixels is refused before any memory is taken for it.
pub fn decode_image(bytes: &[u8]) -> Result<Tensor> {
    let format =
        image::guess_format(bytes).ok().filter(|format| matches!(format, ImageFormat::Png | ImageFormat::Jpeg));
    let format = format.ok_or_else(|| bad_data("not a PNG or JPEG image"))?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(bad_data(format!(
            "the image claims {width} x {height} pixels, more than the limit of {MAX_PIXELS}"
        )));
    }
    if format == ImageFormat::Jpeg && !has_its_end(bytes) {
        return Err(bad_data("the image is truncated"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);
    let pixels = image.into_rgb8();
    catch(|| Tensor::from_slice(pixels.as_raw(), [pixels.height() as usize, pixels.width() as usize, 3]))
}

/// [`decode_image`] of a file of up to 1 GiB, whatever its name ends with.
pub fn read_image(path: impl AsRef<Path>) -> Result<Tensor> {
    in_file(path.as_ref(), || {
        let file = File::open(&path)?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(bad_data("the file is larger than the limit of 1 GiB"));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        decode_image(&bytes)
    })
}

fn damaged(error: ImageError) -> Error {
    match error {
        ImageError::Limits(_) => bad_data(format!("the image claims more than the limit: {error}")),
        ImageError::Unsupported(_) => bad_data(error),
        _ => bad_data(format!("the image is damaged or truncated: {error}")),
    }
}

/// Whether a JPEG's end marker follows the start of its pixels. The decoder would paint what is missing grey.
///
/// The segments before the pixels are stepped over, since a thumbnail in one has an end of its own.
fn has_its_end(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = &jpeg[2..];
    loop {
        rest = match *rest {
            [0xff, START_OF_SCAN, ..] => return rest.windows(2).any(|marker| marker == [0xff, 0xd9]),
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}
