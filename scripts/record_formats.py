"""Write small Parquet and image files with PyArrow and Pillow, for the tests of their readers.

Run it from the project's root, with `pyarrow`, `pillow` and `numpy` installed.
"""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

DESTINATION = Path("tests/suite/data/stored")
EXIF_ORIENTATION = 0x0112


def tables() -> None:
    kinds = {
        "flag": pa.array([True, False, None]),
        "small": pa.array([-128, 0, 127], pa.int8()),
        "word": pa.array([2**32 - 1, 0, 1], pa.uint32()),
        "large": pa.array([2**64 - 1, 0, 1], pa.uint64()),
        "half": pa.array(np.array([1.5, -2, 0], np.float16)),
        "price": pa.array([Decimal("-1.25"), Decimal("300.50"), None], pa.decimal128(20, 2)),
        "name": pa.array(["Zoë", None, "x"]).dictionary_encode(),
        "tokens": pa.array([[1, 2, 3], [], None], pa.list_(pa.int32())),
        "gaps": pa.array([[1.5, None], [None], [2.5]], pa.list_(pa.float32())),
        "tags": pa.array([["a", None], [], ["b"]]),
        "grid": pa.array([[[1]], [[2]], [[3]]]),
        "image": pa.array([{"bytes": b"\xff\x00", "path": "a"}, None, {"bytes": None, "path": "c"}]),
    }
    pq.write_table(pa.table(kinds), DESTINATION / "kinds.parquet", store_schema=False)
    codecs = ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]
    required = pa.schema([pa.field(codec, pa.int32(), nullable=False) for codec in codecs])
    pq.write_table(
        pa.table({codec: range(700) for codec in codecs}, required),
        DESTINATION / "counting.parquet",
        row_group_size=300,
        compression={codec: codec for codec in codecs},
        use_dictionary=False,
        column_encoding="DELTA_BINARY_PACKED",
        write_page_checksum=True,
        store_schema=False,
    )


def images() -> None:
    """Each is 32 wide and 16 high. Its left half is red, or a light grey, and its right half is black."""
    red = Image.new("RGB", (32, 16))
    red.paste((200, 0, 0), (0, 0, 16, 16))
    grey = red.getchannel("R")
    red.convert("RGBA").save(DESTINATION / "red-alpha.png")
    red.quantize(2).save(DESTINATION / "red-palette.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(DESTINATION / "grey-16.png")
    grey.save(DESTINATION / "grey.jpg", quality=95)
    red.save(DESTINATION / "red-progressive.jpg", quality=95, subsampling=0, progressive=True)
    red.convert("CMYK").save(DESTINATION / "red-cmyk.jpg", quality=95)
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    red.rotate(90, expand=True).save(DESTINATION / "red-turned.jpg", quality=95, subsampling=0, exif=exif)


if __name__ == "__main__":
    tables()
    images()
