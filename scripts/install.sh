#!/bin/sh
# Usage: install.sh REQUIREMENTS_FILE PYTHON_VERSION...
#
# Installs the requirements and this project into .venv, unless they are up to date. An existing
# .venv is kept if it has one of the versions. PYTHON, if set, is the interpreter for a new one.
set -eu

requirements=$1
shift
versions=$*

# Print the path of the interpreter $1 if its version is $2.
resolve_python() {
  "$1" -c 'import sys
if "%d.%d" % sys.version_info[:2] != sys.argv[1]: sys.exit(1)
print(sys.executable)' "$2" 2>/dev/null
}

find_python() {
  for version in $versions; do
    if [ -n "${PYTHON:-}" ]; then set -- "$PYTHON"; else set -- "python$version" python3 python; fi
    for command in "$@"; do
      # In this directory, pyenv's shims run only the version in .python-version.
      if resolve_python "$command" "$version" || (cd / && resolve_python "$command" "$version"); then
        return 0
      fi
    done
  done
  return 1
}

is_venv_usable() {
  for version in $versions; do
    if resolve_python .venv/bin/python "$version" >/dev/null; then
      # An interrupted `python -m venv` leaves an interpreter without pip.
      [ -e .venv/bin/pip ]
      return
    fi
  done
  return 1
}

if ! is_venv_usable; then
  if ! python=$(find_python); then
    echo "$requirements needs Python $(echo "$versions" | sed 's/ / or /g'), which was not found" \
      "${PYTHON:+at }${PYTHON:-on PATH}. Install it, or name it: make PYTHON=/path/to/python" >&2
    exit 1
  fi
  echo "Creating .venv with $python"
  "$python" -m venv --clear .venv
fi

stamp=.venv/installed-$requirements
inputs=$(cat requirements.txt "$requirements" pyproject.toml)
if [ "$inputs" != "$(cat "$stamp" 2>/dev/null)" ]; then
  .venv/bin/python -m pip install -r "$requirements"
  .venv/bin/python -m pip install --no-deps --editable .
  printf '%s\n' "$inputs" >"$stamp"
fi
