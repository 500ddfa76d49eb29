"""Which project a notebook, script or command belongs to."""

import sys
from pathlib import Path
from typing import NamedTuple

from axon_nb import settings


class Project(NamedTuple):
    """`locator` is what tells projects apart in a store. A project that is named has no `folder`."""

    locator: str
    name: str
    folder: str | None

    def relative(self, path: Path) -> str:
        """A notebook's path as the store knows it, which stays the same when the folder moves."""
        inside = self.folder and path.is_relative_to(self.folder)
        return (path.relative_to(self.folder or "") if inside else path).as_posix()


def root_of(start: Path) -> Path:
    """Return the nearest folder from `start` up that has `.git` or `pyproject.toml`, else `start`."""
    start = start.resolve()
    marked = (
        at for at in (start, *start.parents) if (at / ".git").exists() or (at / "pyproject.toml").exists()
    )
    return next(marked, start)


def containing(start: Path) -> Project:
    """Return the project of the folder `start`."""
    return chosen() or at_folder(root_of(start))


def chosen() -> Project | None:
    """Return the project that the `project` setting names, or whose folder it gives."""
    named = settings.get("project")
    if named and Path(named).name == named:
        return Project(f"name:{named}", named, None)
    return at_folder(Path(named).expanduser().resolve()) if named else None


def at_folder(folder: Path, store: str | None = None) -> Project:
    # On a shared store, one path on two people's machines is two folders.
    owner = f"{settings.author()}@" if "://" in (store or settings.store()) else ""
    return Project(f"folder:{owner}{folder}", folder.name or str(folder), str(folder))


def script() -> Path | None:
    """The user's running script. A program such as `axon`, or a module run with `-m`, is not one."""
    main = sys.modules.get("__main__")
    path = Path(getattr(main, "__file__", None) or "")
    return path.resolve() if path.suffix == ".py" and not getattr(main, "__spec__", None) else None
