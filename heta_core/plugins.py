"""Loading of user modules that register models and attacks.

Plugins are named only on the command line or in `HETA_PLUGINS`.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

from heta_core.errors import SettingError
from heta_core.models.pyg_support import translate_pyg_type_error

PLUGINS_ENV_VAR = "HETA_PLUGINS"


def load_plugins() -> None:
    """Import each plugin listed in `HETA_PLUGINS`.

    Entries are separated by `os.pathsep`. Each is a `.py` file, or a module name that is resolved
    with the working directory on `sys.path`.

    Raises:
        SettingError: If a plugin, or a module that it imports, is not found.
    """
    for name in filter(None, os.environ.get(PLUGINS_ENV_VAR, "").split(os.pathsep)):
        is_file = name.endswith(".py")
        directory, module_name = (
            (Path(name).absolute().parent, Path(name).stem) if is_file else (Path.cwd(), name)
        )
        if str(directory) not in sys.path:
            sys.path.append(str(directory))
        try:
            with translate_pyg_type_error():
                import_module(module_name)
        except ModuleNotFoundError as error:
            raise SettingError(f"The plugin {name} cannot be imported: {error}.") from error
