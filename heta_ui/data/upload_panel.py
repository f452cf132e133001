"""The uploaders of the Import tab, the list of uploaded files, and the empty state."""

from typing import cast

import streamlit as st
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from heta_core.data.plan.model import PLAN_FILE_NAME
from heta_core.data.sample_files import SAMPLE_NAME, generate_sample_files
from heta_core.data.writers import create_zip_archive
from heta_ui.components.markdown_escaping import escape_markdown
from heta_ui.data.import_state import ImportState
from heta_ui.data.state_widgets import apply_change, make_widget_key, paginate_items

FILES_PER_PAGE = 10
FORMATS_TEXT = f"""
| Input | Files |
|---|---|
| Node and edge tables | CSV, TSV, TXT, xlsx or Parquet. Nodes have an `id`, and a `label` for the \
type to classify. Edges have a `source` and a `target`. |
| One wide table | A row per node, with columns that name its neighbours: a film and its actors |
| A research dataset's directory | DGL's CSV files with `meta.yaml`, OGB's `raw`, the npz files of \
MAGNN, PyG and Nettack, HGB's `node.dat`, or HAN's `.mat` |
| A graph tool's export | GraphML, GEXF, GML, node-link JSON, or CSV from Neo4j, Gremlin and Gephi |
| An archive of any of these | zip or tar; single files may be compressed |
| A saved import plan | `{PLAN_FILE_NAME}`, together with its data |
"""


def _take_uploaded_files(state: ImportState, key: str) -> None:
    """Move an uploader's files to `state`, because the widget would lose them at a page switch."""
    files = [file for file in st.session_state[key] or () if isinstance(file, UploadedFile)]
    if not files:
        return
    state.upload_count += 1
    apply_change(state.add_files, [(file.name, file.getvalue()) for file in files])
    context = get_script_run_ctx()
    assert context is not None
    # Streamlit would keep the files of a replaced uploader until the session ends.
    file_manager = cast(MemoryUploadedFileManager, context.uploaded_file_mgr)
    for file in files:
        file_manager.remove_file(context.session_id, file.file_id)


def _add_sample_files(state: ImportState) -> None:
    state.add_files(
        (f"{SAMPLE_NAME}/{name}", content) for name, content in generate_sample_files().items()
    )


def _render_empty_state(state: ImportState) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Try the sample", on_click=apply_change, args=[_add_sample_files, state])
        st.download_button(
            "Download the sample",
            lambda: create_zip_archive(generate_sample_files()),
            f"{SAMPLE_NAME}.zip",
            on_click="ignore",
        )
        st.caption("Synthetic papers, labs, journals and tags: a CSV file per type and relation.")
    st.markdown(FORMATS_TEXT)


def _render_file_list(state: ImportState) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="file-list"):
        for path in paginate_items(sorted(state.uploads), FILES_PER_PAGE, "uploads"):
            st.button(
                escape_markdown(str(path)),
                make_widget_key("remove", path),
                f"Remove this file ({len(state.uploads[path].content):,} bytes)",
                on_click=apply_change,
                args=[state.remove_files, [path]],
                icon=":material/close:",
                icon_position="right",
            )
        st.button(
            "Remove all",
            on_click=apply_change,
            args=[state.remove_files, list(state.uploads)],
            type="tertiary",
        )


def render_upload_panel(state: ImportState) -> None:
    """Render the uploaders, and below them the uploaded files or what can be uploaded.

    Args:
        state: The tab's import state.
    """
    file_column, directory_column = st.columns(2)
    key = f"upload-files-{state.upload_count}"
    file_column.file_uploader(
        "Add files or archives" if state.uploads else "Files or an archive",
        accept_multiple_files=True,
        key=key,
        on_change=_take_uploaded_files,
        args=[state, key],
    )
    key = f"upload-directory-{state.upload_count}"
    directory_column.file_uploader(
        "Add a directory" if state.uploads else "Or a whole directory, with its subdirectories",
        accept_multiple_files="directory",
        key=key,
        on_change=_take_uploaded_files,
        args=[state, key],
    )
    with st.container():
        if state.uploads:
            _render_file_list(state)
        else:
            _render_empty_state(state)
