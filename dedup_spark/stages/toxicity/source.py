"""Says which model a name stands for, without importing torch."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

SETTING = "toxicity.model"
CHECKPOINT_NAMES = ("original", "unbiased", "multilingual")


def is_checkpoint(model: str) -> bool:
    """Whether the detoxify package loads this model, rather than transformers."""
    return model in CHECKPOINT_NAMES or model.endswith(".ckpt")


def is_head(name: str) -> bool:
    """Whether a tensor belongs to the output layer, which any training changes."""
    return name.startswith("classifier.")


def fingerprint(head: dict[str, Any]) -> str:
    """Names a model by its output layer, so that it is the same model on the hub, in a folder or in a checkpoint."""
    return hashlib.sha256(b"".join(np.asarray(head[name], "<f4").tobytes() for name in sorted(head))).hexdigest()


def stored_head(folder: Path) -> dict[str, np.ndarray]:
    """The output layer, if it is stored in a form that can be read without torch."""
    from safetensors import safe_open

    head: dict[str, np.ndarray] = {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "np") as file:
            names = [name for name in filter(is_head, file.keys()) if file.get_slice(name).get_dtype() != "BF16"]
            head |= {name: file.get_tensor(name) for name in names}
    return head
