"""Finds the files of a hub model, a model folder or a hub data set, without importing torch.

`setting` is the key that named the model, so that an error can say what to change.
"""

import json
from itertools import product
from pathlib import Path
from urllib.parse import unquote

from dedup_spark import shipping
from dedup_spark.errors import UsageError

DATA_SETS = "hf://datasets/"
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
_BESIDE_WEIGHTS = ("*.json", "*.jinja", "merges.txt", *_VOCABULARIES)
_PROCESSOR = "preprocessor_config.json"


def locate(setting: str, model: str, revision: str | None = None) -> tuple[Path, str | None]:
    """The model's folder, and its revision if it is from the hub. A cached model needs no network."""
    if copy := shipping.received(model):
        return copy, revision
    if Path(model).is_dir():
        if lacking := _lacking(Path(model)):
            raise UsageError(f"{setting}: the folder {model} has no {lacking}; write it with save_pretrained")
        return Path(model).resolve(), None

    from huggingface_hub import snapshot_download

    cause = ""
    for cached, weights in product((True, False), _WEIGHTS):
        wanted = [weights, *_BESIDE_WEIGHTS]
        try:
            folder = Path(
                snapshot_download(
                    model, revision=revision, allow_patterns=wanted, ignore_patterns="*/*", local_files_only=cached
                )
            )
        except Exception as error:  # The hub's errors share no base, and include those of its HTTP client.
            cause = type(error).__name__
            if cached:
                continue
            break
        if not (lacking := _lacking(folder)):
            return folder, folder.name
        cause = f"it has no {lacking}"
    raise UsageError(
        f"{setting}: '{model}' is not a folder, and could not be fetched from the Hugging Face hub ({cause}); "
        "check the name and the network, or name a folder that holds the model"
    )


def ship(setting: str, model: str, revision: str | None, work: Path) -> shipping.Shipment:
    """Send a model to the executors, without the other formats of its weights that its folder may hold."""
    folder, _ = locate(setting, model, revision)
    weights = next(pattern for pattern in _WEIGHTS if any(folder.glob(pattern)))
    files = {file for pattern in (weights, *_BESIDE_WEIGHTS, "*/config.json") for file in folder.glob(pattern)}
    return shipping.send(model, folder, work, files)


def data_set(address: str) -> Path:
    """Where `hf://datasets/OWNER/NAME[@REVISION][/FOLDER or GLOB]` lies, once it is fetched."""
    owner, name, inside = [*address.removeprefix(DATA_SETS).strip("/").split("/", 2), "", ""][:3]
    name, _, revision = name.partition("@")
    wanted = [inside, inside.replace("**/", ""), f"{inside}/*"] if inside else None
    return fetch_data(address, f"{owner}/{name}", wanted, unquote(revision) or None) / inside


def fetch_data(named: str, repository: str, patterns: list[str] | None, revision: str | None = None) -> Path:
    """Download files of a data set into the hub's cache, and return its folder there."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, repo_type="dataset", revision=revision, allow_patterns=patterns))
    except Exception as error:  # As in `locate`.
        raise UsageError(
            f"{named} could not be fetched from {repository} on the Hugging Face hub ({type(error).__name__}); "
            "check the name, the network and HF_TOKEN, or download the set and give its path"
        ) from None


def labels(setting: str, folder: Path) -> list[str]:
    """The names of a classifier's outputs, in order."""
    try:
        names = json.loads((folder / "config.json").read_bytes())["id2label"]
        return [names[str(index)] for index in range(len(names))]
    except (ValueError, LookupError, TypeError):
        raise UsageError(f"{setting}: {folder / 'config.json'} names no labels; use a trained classifier") from None


def _lacking(folder: Path) -> str | None:
    needs = {"config.json": ("config.json",), "weights": _WEIGHTS, "tokenizer": (*_VOCABULARIES, _PROCESSOR)}
    return next((need for need, names in needs.items() if not any(any(folder.glob(name)) for name in names)), None)
