"""Reading of the numeric variables of a MATLAB file, with their sizes checked first."""

import io
import math
import struct
import zlib

from scipy import io as scipy_io
from scipy import sparse

from heta_core.data.formats.arrays import check_sparse_matrix
from heta_core.data.input_file import InputFile
from heta_core.data.limits import check_limit
from heta_core.data.tables.table import Matrix
from heta_core.errors import DataError

HEADER_BYTES = 128
COMPRESSED_ELEMENT = 15
NUMERIC_CLASSES = {
    "double", "single", "logical", "sparse", "int8", "int16", "int32", "int64", "uint8", "uint16",
    "uint32", "uint64",
}  # fmt: skip


def _sum_unpacked_sizes(content: bytes) -> int:
    """Add up the sizes in the tags of a version 5 file's variables, which may be compressed."""
    tag = struct.Struct("<II" if content[HEADER_BYTES - 2 : HEADER_BYTES] == b"IM" else ">II")
    total_size = 0
    offset = HEADER_BYTES
    while offset + tag.size <= len(content):
        element_type, size = tag.unpack_from(content, offset)
        offset += tag.size
        if element_type == COMPRESSED_ELEMENT:
            inner_tag = zlib.decompressobj().decompress(content[offset : offset + 1024], tag.size)
            total_size += tag.unpack(inner_tag)[1]
        offset += size
    return total_size


def read_mat_variables(file: InputFile) -> tuple[dict[str, Matrix], dict[str, str]]:
    """Read the numeric variables of a MATLAB file up to version 7.

    Args:
        file: The file.

    Returns:
        The dense arrays and CSR matrices by name, and the MATLAB class, such as "cell", of each
        variable that was not read.

    Raises:
        DataError: If the file is corrupt or too large, or has version 7.3.
    """
    content = file.read_bytes()
    stream = io.BytesIO(content)
    try:
        major_version, _ = scipy_io.matlab.matfile_version(stream)
        if major_version == 2:
            raise DataError(
                f"{file.path} is a MATLAB 7.3 (HDF5) file. Save it with save(name, '-v7') in "
                "MATLAB, or with scipy.io.savemat."
            )
        if major_version == 1:
            check_limit("array_values", _sum_unpacked_sizes(content) / 8, file.path)
        variables = scipy_io.whosmat(stream)
        check_limit("files", len(variables), file.path)
        names = [name for name, _, kind in variables if kind in NUMERIC_CLASSES]
        # A logical variable may be sparse, so its shape says nothing about its size.
        dense_sizes = (
            math.prod(shape) for _, shape, kind in variables if kind not in ("sparse", "logical")
        )
        check_limit("array_values", sum(dense_sizes), file.path)
        values = scipy_io.loadmat(stream, variable_names=names, spmatrix=False) if names else {}
    except DataError:
        raise
    except (
        scipy_io.matlab.MatReadError, ValueError, TypeError, IndexError, OSError, struct.error,
        zlib.error,
    ) as error:  # fmt: skip
        raise DataError(f"{file.path} cannot be read as a MATLAB file: {error}") from error
    arrays = {
        name: check_sparse_matrix(name, values[name])
        if sparse.issparse(values[name])
        else values[name]
        for name in names
    }
    return arrays, {name: kind for name, _, kind in variables if name not in arrays}
