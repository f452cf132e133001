"""The `heta cache` command, which shows the size of the disk cache or clears it."""

from collections import Counter
from typing import Annotated

import typer
from rich import box
from rich.filesize import decimal
from rich.table import Table

from heta_core.cli.console import out
from heta_core.store.directories import get_cache_directory
from heta_core.store.eviction import (
    CACHE_LIMIT_ENV_VAR,
    evict_entries,
    get_cache_limit_bytes,
    list_cache_entries,
)


def manage_cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all entries first.")] = False,
) -> None:
    """Show the cache's size. It excludes saved runs, sweeps, your graphs and downloads."""
    if clear:
        out.print(f"Freed {decimal(evict_entries(0))}.")
    counts = Counter[str]()
    sizes = Counter[str]()
    for path, size in list_cache_entries().items():
        counts[path.parent.name] += 1
        sizes[path.parent.name] += size
    table = Table("Kind", "Entries", "Size", box=box.SIMPLE_HEAD)
    for cache_kind, size in sizes.most_common():
        table.add_row(cache_kind, f"{counts[cache_kind]:,}", decimal(size))
    if table.rows:
        out.print(table)
    usage = (
        f"{decimal(sizes.total())} of at most {decimal(get_cache_limit_bytes())} "
        f"({CACHE_LIMIT_ENV_VAR})"
    )
    out.print(f"{get_cache_directory()} holds {usage}.", soft_wrap=True)
