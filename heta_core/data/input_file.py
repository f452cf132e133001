"""One input file, on disk or in an archive, which is decompressed as it is read."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np

from heta_core.data.limits import LIMITS, MEGABYTE, check_limit
from heta_core.errors import DataError

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
DECOMPRESSION_ERRORS = (
    OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile
)  # fmt: skip
# Past this output size, a stream's total size is extrapolated from its compression ratio so far.
EXTRAPOLATION_START_BYTES = 128 * MEGABYTE


@dataclass(frozen=True, eq=False)
class InputFile:
    """A file of a data source. A `.gz`, `.bz2`, `.xz` or `.zst` file is read as its content.

    Attributes:
        path: The path within the source, with any compression suffix. It is unique in the source.
        stored_size: The size in bytes, before that compression is undone.
        open_stored: Opens the stored bytes.
        unpacked_sizes: The known size of each file of the source, which all its files share.
    """

    path: PurePosixPath
    stored_size: int
    open_stored: Callable[[], IO[bytes]]
    unpacked_sizes: dict[PurePosixPath, int] = field(default_factory=dict)

    @property
    def compression(self) -> str:
        """The compression suffix in lowercase, such as ".gz", or "" if there is none."""
        suffix = self.path.suffix.lower()
        return suffix if suffix in DECOMPRESSORS else ""

    @property
    def name(self) -> str:
        """The file name without its compression suffix: "paper.csv" for paper.csv.gz."""
        return self.path.stem if self.compression else self.path.name

    @property
    def stem(self) -> str:
        """`name` without its suffix: "paper" for paper.csv.gz."""
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        """The suffix of `name` in lowercase: ".csv" for paper.CSV.gz."""
        return PurePosixPath(self.name).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file's content for reading.

        Yields:
            A buffered binary stream. It is seekable only if the file is not compressed.

        Raises:
            DataError: If the file is corrupt, or its content exceeds a size limit.
        """
        check_limit("file_bytes", self.stored_size, self.path)
        try:
            with self.open_stored() as stored:
                if not self.compression:
                    yield stored
                    return
                with io.BufferedReader(_DecompressingReader(self, stored), MEGABYTE) as content:
                    yield content
        except DECOMPRESSION_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"{self.path} cannot be read: {cause}.") from error

    def read_bytes(self) -> bytes:
        """Read the file's whole content.

        Returns:
            The decompressed bytes.

        Raises:
            DataError: If the file is corrupt, or its content exceeds a size limit.
        """
        with self.open() as content:
            return content.read()

    def read_prefix(self, size: int) -> bytes:
        """Read the start of the file's content, to recognize its format.

        Args:
            size: The maximum number of bytes.

        Returns:
            The first `size` decompressed bytes.

        Raises:
            DataError: If the file is corrupt, or its content exceeds a size limit.
        """
        with self.open() as content:
            return content.read(size)


class _CountingReader(io.RawIOBase):
    """A stream that counts the compressed bytes that a decompressor has consumed."""

    def __init__(self, stream: IO[bytes], max_read_size: int) -> None:
        self.stream = stream
        self.max_read_size = max_read_size
        self.byte_count = 0

    def read(self, size: int = -1) -> bytes:
        data = self.stream.read(min(size, self.max_read_size))
        self.byte_count += len(data)
        return data


class _DecompressingReader(io.RawIOBase):
    """The content of a compressed file, which raises `DataError` once it exceeds a size limit."""

    def __init__(self, file: InputFile, stored: IO[bytes]) -> None:
        self.file = file
        self.declared_size = _read_declared_size(file, stored)
        # Small reads keep the consumed fraction exact to 0.1%, even at a ratio of a million.
        self.stored = _CountingReader(stored, max(file.stored_size // 1000, 32))
        self.content = DECOMPRESSORS[file.compression](self.stored)
        self.byte_count = 0
        self._check_size(self.declared_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self.content.readinto(memoryview(buffer)[:MEGABYTE])
        self.byte_count += size
        self._check_size(self.byte_count)
        estimated_size = self.byte_count * self.file.stored_size / max(self.stored.byte_count, 1)
        # A shared server's lower limit is reached quickly, and so needs no estimate.
        if (
            self.byte_count > max(self.declared_size, EXTRAPOLATION_START_BYTES)
            and estimated_size > LIMITS["file_bytes"].local
        ):
            check_limit(
                "file_bytes",
                estimated_size,
                f"At its compression ratio so far, the content of {self.file.path}",
                "If it is smaller, decompress it first.",
            )
        return size

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(MEGABYTE), b""))

    def _check_size(self, size: int) -> None:
        sizes = self.file.unpacked_sizes
        if size > sizes.get(self.file.path, 0):
            sizes[self.file.path] = size
            check_limit("file_bytes", size, f"The content of {self.file.path}")
            check_limit("unpacked_bytes", sum(sizes.values()), f"With {self.file.path}, the input")


def _read_declared_size(file: InputFile, stored: IO[bytes]) -> int:
    """Return the lower bound of the content's size in a gzip trailer, or else 0."""
    if file.compression != ".gz" or file.stored_size < 18:
        return 0
    stored.seek(-4, io.SEEK_END)
    size = int.from_bytes(stored.read(4), "little")
    stored.seek(0)
    # Deflate compresses at most 1,032 to 1, so a larger value is not a trailer.
    return size if size <= 1032 * file.stored_size else 0


def _count_byte(block: bytes, character: str) -> int:
    """Count an ASCII character, about ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def check_text_table_sizes(files: Iterable[InputFile], delimiters: str = ",;\t|") -> None:
    """Check delimited text files against the limits on rows and cells, without parsing them.

    Args:
        files: All text tables of one source. The limits apply to their sum.
        delimiters: The possible field delimiters. The commonest one is counted.

    Raises:
        DataError: If there are too many line breaks, or too many delimiters.
    """
    row_count = 0
    cell_count = 0
    for file in files:
        with file.open() as content:
            while block := content.read(MEGABYTE):
                line_count = _count_byte(block, "\n") or _count_byte(block, "\r")
                row_count += line_count
                cell_count += line_count + max(_count_byte(block, item) for item in delimiters)
                check_limit("rows", row_count, f"With {file.path}, the input")
                check_limit("cells", cell_count, f"With {file.path}, the input")
