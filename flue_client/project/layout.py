"""Finding a checkout's root and its workflows."""

from pathlib import Path

from flue_client.core.errors import ConfigError, nearest

WORKFLOWS_FOLDER = ".flue/workflows"


def find_root(start: Path | None = None) -> Path:
    """The checkout that `start`, or else the current folder, lies in."""
    if start and not start.is_dir():
        raise ConfigError(f"There is no folder {start}.")
    try:
        here = (start or Path.cwd()).resolve()
    except FileNotFoundError:
        raise ConfigError("The current folder has been deleted; change to another.") from None
    # A repository's root comes first, since a model could plant a .flue further down.
    for marks in ((".git", ".flue"), (".flue",), (".git",)):
        for folder in (here, *here.parents):
            if all((folder / mark).exists() for mark in marks):
                return folder
            if (folder / ".git").is_dir():
                break
    return here


def canonical(name: str) -> str:
    return name.replace("_", "-")


def workflow_name(path: Path) -> str:
    return canonical(path.parent.name if path.name == "workflow.py" else path.stem)


def workflow_files(root: Path) -> dict[str, Path]:
    """The workflows' files by name, without those that begin with `_` or `test_`."""
    folder = root / WORKFLOWS_FOLDER
    found: dict[str, Path] = {}
    for path in sorted([*folder.glob("*.py"), *folder.glob("*/workflow.py")]):
        name = workflow_name(path)
        if name.startswith(("-", ".", "test-")) or name == "conftest":
            continue
        if found.setdefault(name, path) != path:
            raise ConfigError(
                f"{shown(found[name], root)} and {shown(path, root)} are both named {name!r}."
            )
    return found


def find_workflow(root: Path, name: str) -> Path:
    """Find a workflow by its name, or by the path of its file or folder."""
    if name.endswith(".py") or "/" in name:
        for path in (Path(name), root / name, root / WORKFLOWS_FOLDER / name):
            if (file := path / "workflow.py" if path.is_dir() else path).is_file():
                return file.parent.resolve() / file.name
    known = workflow_files(root)
    if canonical(name) in known:
        return known[canonical(name)]
    if not known:
        raise ConfigError(f"There is no workflow in {root / WORKFLOWS_FOLDER}; try `flue init`.")
    raise ConfigError(f"There is no workflow {name!r}{nearest(workflow_name(Path(name)), known)}")


def shown(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
