"""A canonical form of a safetensors file, for comparing files byte by byte."""

import json

LENGTH_BYTES = 8


def sort_header_keys(content: bytes) -> bytes:
    """Sort the keys of a file's JSON header, which safetensors writes in a random order.

    Args:
        content: A safetensors file.

    Returns:
        An equivalent file. Equal arrays and metadata give equal bytes.
    """
    end = LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES], "little")
    header = json.dumps(json.loads(content[LENGTH_BYTES:end]), sort_keys=True).encode()
    # The padding keeps the arrays aligned.
    header += b" " * (-len(header) % LENGTH_BYTES)
    return len(header).to_bytes(LENGTH_BYTES, "little") + header + content[end:]
