"""Refusals of an output folder in which a run would hide or replace what is not its own."""

from pathlib import Path

from graftmt.config import Config
from graftmt.corpus.reader import corpus_files, plain_texts, text_files, validation_corpora
from graftmt.errors import UserError
from graftmt.store.files import user_path
from graftmt.store.folders import is_model_name
from graftmt.store.hub import has_weights
from graftmt.store.runs import is_run
from graftmt.training.inputs import model_names
from graftmt.training.state.folder import RunFolder
from graftmt.training.state.ownership import in_the_way, own_files
from graftmt.training.state.record import ELSEWHERE, Record

_NAMES_SHOWN = 5


def refuse_model_folder(path: Path) -> None:
    """One folder cannot stand for two models: stock transformers would go on loading the old one."""
    if is_run(path):
        return
    if has_weights(path):
        raise UserError(f"{path} holds a model, and a run needs a folder of its own; {ELSEWHERE}.")
    if is_model_name(path.resolve().name) and is_run(path.resolve().parent):
        raise UserError(f"{path} is where another run keeps one of its models; {ELSEWHERE}.")


def protect_files(folder: RunFolder, config: Config, now: Record, earlier: Record | None, *, is_resumed: bool) -> None:
    """`earlier` is the run in the folder, which the run of `now` resumes or replaces."""
    if foreign := in_the_way(folder.path, now, earlier, is_resumed=is_resumed):
        names = ", ".join(str(path.relative_to(folder.path)) for path in foreign[:_NAMES_SHOWN])
        more = f" and {len(foreign) - _NAMES_SHOWN} more" * (len(foreign) > _NAMES_SHOWN)
        raise UserError(
            f"{folder.path} holds {names}{more}, which no run of graftmt wrote there and this one would replace. "
            f"Move what you want to keep, or {ELSEWHERE}."
        )
    doomed = [*(own_files(folder.path, earlier) if earlier else []), *folder.replaced_files()]
    # A resumed run leaves its held-out sets as they are, and takes its weights from its own checkpoint.
    at_risk = {file.resolve() for file in doomed if not (is_resumed and file.parent == folder.path / "data")}
    folders = set() if is_resumed else {folder.path.resolve(), *(file.parent for file in at_risk)}
    for path, key in _inputs(config).items():
        if path.resolve() in at_risk or path.resolve() in folders:
            raise UserError(f"Training in {folder.path} would replace {path}, which {key} names; {ELSEWHERE}.")


def _inputs(config: Config) -> dict[Path, str]:
    """Each file or folder that the run reads, with its setting."""
    data = config.data
    inputs = {user_path(name): key for key, name in model_names(config).items()}
    inputs |= {file: key for key, patterns in plain_texts(data).items() for file in text_files(patterns)}
    inputs |= {user_path(data.glossary): "data.glossary"} if data.glossary else {}
    corpora = [("train", data.train), ("test", data.test)]
    for split, corpus in [*corpora, *(("validation", corpus) for corpus in validation_corpora(data).values())]:
        inputs |= dict.fromkeys(corpus_files(corpus, data, split) if corpus else [], f"data.{split}")
    return inputs
