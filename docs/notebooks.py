"""Adds the notebooks of colab/ to the site, where mkdocs-jupyter runs them."""

import json
import re
import tempfile
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files

NOTEBOOKS = Path(__file__).parents[1] / "colab"
ON_INSTALLING = re.compile(r"\n\nThe first cell installs.*", re.DOTALL)

# A notebook runs where it lies, and some of them save files.
_copies = tempfile.TemporaryDirectory()


@event_priority(100)  # Before the plugin looks for notebooks.
def on_files(files: Files, config: MkDocsConfig) -> Files:
    folder = Path(_copies.name, "notebooks")
    folder.mkdir(exist_ok=True)
    for path in NOTEBOOKS.glob("*.ipynb"):
        notebook = json.loads(path.read_text("utf-8"))
        opening, installing, *_ = notebook["cells"]
        where = f"\n\nTo run this yourself, open `colab/{path.name}`."
        opening["source"] = ON_INSTALLING.sub(where, "".join(opening["source"]))
        installing["metadata"]["tags"] = ["hidden"]
        (folder / path.name).write_text(json.dumps(notebook), "utf-8")
        name = f"notebooks/{path.name}"
        files.append(File(name, _copies.name, config.site_dir, config.use_directory_urls))
    return files
