"""Saving and loading whole models."""

import functools
import importlib
import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfq_ginv import serialization
from tfq_ginv.layers.keras_glue import KerasLayer, keras
from tfq_ginv.values import is_ours

_SHARED = "shared_object_id"


def load_model(path: str | os.PathLike[str], **kwargs: Any) -> Any:
    """Keras's `load_model`, with this package's layers and losses known to it."""
    path = os.fspath(path)
    if not zipfile.is_zipfile(path):
        return keras.models.load_model(path, **kwargs)
    with zipfile.ZipFile(path) as saved, tempfile.TemporaryDirectory() as folder:
        config = json.loads(saved.read("config.json"))
        if _mark_shared_layers(config):
            path = str(Path(folder, "model.keras"))
            with zipfile.ZipFile(path, "w") as mended:
                for name in saved.namelist():
                    is_config = name == "config.json"
                    mended.writestr(name, json.dumps(config) if is_config else saved.read(name))
        return keras.models.load_model(path, **kwargs)


def _mark_shared_layers(config: dict[str, Any]) -> bool:
    """In files of 0.1.0, a shared layer's first use lacks its mark if that is in a `Chain`."""
    layers = list(_stored_layers(config))
    chains = [layer["config"] for layer in layers if layer["class_name"] == "Chain"]
    unmarked = [one for chain in chains for one in chain["layers"] if _SHARED not in one]
    marks = {layer[_SHARED]: layer for layer in reversed(layers) if _SHARED in layer}
    changed = False
    for first in unmarked:
        place = next(k for k, layer in enumerate(layers) if layer is first)
        known = {layer.get(_SHARED) for layer in layers[:place]}
        for mark, later in marks.items():
            if mark not in known and _identity(later) == _identity(first):
                first[_SHARED], changed = mark, True
    return changed


def _identity(layer: dict[str, Any]) -> tuple[str, str, str]:
    return layer["class_name"], layer["config"]["name"], layer["config"]["arguments"]


def _stored_layers(node: Any) -> Iterator[dict[str, Any]]:
    """The quantum layers in a model's configuration, in the order in which they were saved."""
    if isinstance(node, dict):
        is_own = str(node.get("registered_name")).startswith("tfq_ginv>")
        if is_own and "arguments" in node["config"]:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _stored_layers(child)


def _check_storable(layer: KerasLayer) -> None:
    """Raises unless the layer can be saved, and would load as it is."""
    try:
        config = layer.get_config()
        stored = json.loads(config["arguments"])
        if is_ours(type(layer)):
            again = serialization.encode(serialization.decode(stored))
        else:
            again = json.loads(type(layer).from_config(config).get_config()["arguments"])
    except (TypeError, ValueError) as error:
        raise type(error)(f"The layer {layer.name!r} cannot be saved. {error}") from error
    holds_users_class = not is_ours(type(layer)) or '"registered.' in config["arguments"]
    if holds_users_class and again != stored:
        raise TypeError(
            f"The layer {layer.name!r} cannot be saved, as it would not load as it is. A class of "
            "your own must keep each constructor argument, unchanged, in an attribute of its name."
        )


def _checking_first(save: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(save)
    def checked(model: Any, *args: Any, **kwargs: Any) -> Any:
        for layer in model._flatten_layers() if isinstance(model, keras.layers.Layer) else ():
            # A layer's arguments never change, so one check serves every checkpoint.
            if isinstance(layer, KerasLayer) and not layer._is_storable:
                _check_storable(layer)
                layer._is_storable = True
        return save(model, *args, **kwargs)

    return checked


# Keras empties the file before it asks a layer anything, so a failure would destroy an earlier
# save. It offers no hook before that. `Model.save` goes through the first of these functions, and
# `keras.saving.save_model` through the second.
_saving_api: Any = importlib.import_module(keras.models.save_model.__module__)
for _module in (_saving_api, _saving_api.saving_lib):
    _module.save_model = _checking_first(_module.save_model)
