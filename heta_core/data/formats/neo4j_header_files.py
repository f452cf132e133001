"""Neo4j's separate header files, as in movies_header.csv with movies_part1.csv."""

import io
import re
from dataclasses import replace
from functools import partial

from heta_core.data.input_file import InputFile
from heta_core.data.plan.source import ReadRequest

MAX_HEADER_BYTES = 2**16
_HEADER_WORD_PATTERN = re.compile(r"(?i)[-_. ]?headers?[-_. ]?")
_PART_SUFFIX_PATTERN = re.compile(r"(?i)[-_. ]?(?:(?:part|data|content|rows)[-_. ]?)?\d*")


def _is_header_file(file: InputFile) -> bool:
    if file.suffix not in (".csv", ".tsv") or not _HEADER_WORD_PATTERN.search(file.stem):
        return False
    lines = file.read_prefix(MAX_HEADER_BYTES).strip().splitlines()
    return len(lines) == 1 and re.search(rb"(?i):(START_)?ID\b", lines[0]) is not None


def _open_with_header(header_file: InputFile, file: InputFile) -> io.BytesIO:
    rows = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    return io.BytesIO(header_file.read_bytes().strip() + b"\n" + rows)


def join_header_files(request: ReadRequest) -> tuple[ReadRequest, list[str]]:
    """Prepend each header file to the files that are named like it.

    Args:
        request: The input files.

    Returns:
        The request without those header files, and their paths.
    """
    files = dict(request.files)
    header_paths = []
    for header_path, header_file in request.files.items():
        if not _is_header_file(header_file):
            continue
        prefix = _HEADER_WORD_PATTERN.sub("", header_file.stem)
        for path, file in request.files.items():
            if (
                file.path.parent == header_file.path.parent
                and file.suffix == header_file.suffix
                and file.stem.startswith(prefix)
                and _PART_SUFFIX_PATTERN.fullmatch(file.stem.removeprefix(prefix))
            ):
                opener = partial(_open_with_header, header_file, file)
                files[path] = InputFile(file.path.with_name(file.name), file.stored_size, opener)
                if files.pop(header_path, None):
                    header_paths.append(header_path)
    return replace(request, files=files), header_paths
