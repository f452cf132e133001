"""Location of the directory that holds a dataset, by a file that its format requires."""

from collections.abc import Collection

from heta_core.data.input_file import InputFile
from heta_core.data.plan.source import ReadRequest
from heta_core.errors import DataError


def find_dataset_files(
    request: ReadRequest, marker_names: Collection[str], layout: str
) -> dict[str, InputFile]:
    """Find the directory that has one of the files `marker_names`, and list the files under it.

    Args:
        request: The input files.
        marker_names: Lowercase file names, without a compression suffix.
        layout: The format's name, for the error message.

    Returns:
        The files by their lowercase path within that directory, without a compression suffix.
        A compressed file yields to its uncompressed copy. Empty if no file has such a name.

    Raises:
        DataError: If several directories have such a file.
    """
    directories = sorted(
        {file.path.parent for file in request.files.values() if file.name.lower() in marker_names}
    )
    if len(directories) > 1:
        raise DataError(
            f"{request.name} holds {len(directories)} datasets in {layout}: "
            f"{', '.join(map(str, directories))[:300]}. Choose one directory."
        )
    files: dict[str, InputFile] = {}
    for file in request.files.values():
        if directories and file.path.is_relative_to(directories[0]):
            key = str(file.path.relative_to(directories[0]).with_name(file.name)).lower()
            if not (file.compression and key in files):
                files[key] = file
    return files
