"""Builds past contests with their real entries, and the training corpus, from public repositories."""

from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pipeline.boards import archives, corpus, hubs, tables, templates
from pipeline.boards.git import HOST, Git, Interrupted, Recipe
from pipeline.messages import UserError
from pipeline.storage.writes import table_bytes, table_format

RECIPES: dict[str, Recipe] = {
    **templates.RECIPES,
    **tables.RECIPES,
    **hubs.RECIPES,
    **archives.RECIPES,
    "corpus": corpus.corpus,
}
"""By the board's path in a folder of boards."""
NAMES = {name: path for path in RECIPES for name in (PurePosixPath(path).name, path)}


def build_board(recipe: Recipe, out: Path, timeout: float) -> None:
    """The board is built in a hidden folder beside `out`, and moved into place once it is whole.

    An interrupted download stays in that folder, and the next call goes on from it.
    """
    place = out.resolve()
    hidden = place.parent / f".{place.name}.weekahead-fetch"
    if place == Path.cwd() or (place.exists() and (place.is_file() or any(place.iterdir()))):
        raise UserError(f"{out} is already in use, and is left as it is. Name a new folder as --out.")
    try:
        hidden.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=hidden, ignore_cleanup_errors=True) as scratch:
            git, draft = Git(hidden / "clones", timeout), Path(scratch, "board")
            for name, content in recipe(git):
                (path := draft / name).parent.mkdir(parents=True, exist_ok=True)
                if not isinstance(content, bytes):
                    content = content.encode() if isinstance(content, str) else table_bytes(content, table_format(path))
                path.write_bytes(content)
            (draft / "SOURCES.md").write_text(_credits(git), encoding="utf-8")
            if place.exists():
                place.rmdir()
            draft.rename(place)
    except Interrupted as error:
        raise UserError(
            f"{error.message}\nWhat has come is kept in {hidden}. Run this again later to resume."
        ) from None
    except UserError:
        _remove(hidden)
        raise
    except OSError as error:
        raise UserError(f"{out}: could not be written: {error.strerror}.") from None
    _remove(hidden)


def _remove(folder: Path) -> None:
    """Git's files are read-only, which on Windows `rmtree` cannot delete and a temporary folder can."""
    with TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as trash:
        folder.rename(Path(trash, "fetched"))


def _credits(git: Git) -> str:
    lines = [f"- {source.credit}: {HOST}{source.repository}/tree/{source.commit}\n" for source in git.sources]
    return "Built by `weekahead fetch` from these sources, whose own terms apply.\n\n" + "".join(sorted(set(lines)))
