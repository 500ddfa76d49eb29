"""Skills in the Agent Skills layout: a folder with a SKILL.md, whose front matter names and describes it."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from axon_nb.core import items
from axon_nb.core.errors import UsageError
from axon_nb.core.items import Item

FILE = "SKILL.md"
MAX_FILES = 500
MAX_FRONT = 10_000
MAX_NAME = 64
MAX_DESCRIPTION = 1024
_FRONT = re.compile(rf"\s*---[ \t\r]*\n(.{{0,{MAX_FRONT}}}?)\n---[ \t\r]*(?:\n|$)", re.DOTALL)


def _front_matter(text: str) -> dict[str, object]:
    if not (match := _FRONT.match(text)):
        raise UsageError(
            f"{FILE} must start with a name and a description in YAML between --- lines,"
            f" in up to {MAX_FRONT:,} characters."
        )
    try:
        # A no-break space comes with text that was pasted from a page, and YAML takes it for a letter.
        front = yaml.load(match[1].replace("\xa0", " "), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        mark = getattr(error, "problem_mark", None)
        first_line = text.count("\n", 0, match.start(1)) + 1
        line = f" on line {first_line + mark.line}" if mark else ""
        raise UsageError(
            f"The YAML in {FILE} is not valid{line}: {problem:.100}.\n"
            "Correct it. A value that holds a colon needs quotes."
        ) from None
    return front if isinstance(front, dict) else {}


def about(text: str) -> tuple[str, str]:
    """The name and description."""
    front = _front_matter(text)
    name, description = front.get("name"), front.get("description")
    if not (isinstance(name, str) and isinstance(description, str) and description.strip()):
        raise UsageError(f"{FILE} needs a `name:` and a `description:`, each of text, between its --- lines.")
    if len(description.strip()) > MAX_DESCRIPTION:
        raise UsageError(f"The description in {FILE} is over {MAX_DESCRIPTION:,} characters. Shorten it.")
    if len(name) > MAX_NAME or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name) or name != name.lower():
        raise UsageError(
            f"A skill's name is up to {MAX_NAME} lower-case letters, digits and single hyphens:"
            f" not {name!r:.70}."
        )
    return name, description.strip()


def composed(name: str, description: str, body: str) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", name.lower()))[:MAX_NAME].strip("-") or "skill"
    fields = {"name": slug, "description": description.strip()[:MAX_DESCRIPTION] or slug}
    front = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False)
    return f"---\n{front}---\n\n{body.strip()}\n"


def read(path: Path) -> tuple[str, dict[str, str], dict[str, bytes]]:
    """Its SKILL.md, the hash of each other file by path, and their bytes. Links are not followed."""
    main = path / FILE if path.is_dir() else path
    resources: dict[str, str] = {}
    blobs, size = {}, 0
    try:
        items.check_size(FILE, main.stat().st_size)
        text = main.read_text(encoding="utf-8-sig")
        for file in _other_files(path) if path.is_dir() else ():
            size += file.stat().st_size
            items.check_size(path.name, size)
            if len(resources) == MAX_FILES:
                raise UsageError(f"{path} has over {MAX_FILES} files. Give the skill's own folder.")
            data = file.read_bytes()
            key = hashlib.sha256(data).hexdigest()
            blobs[key] = data
            resources[file.relative_to(path).as_posix()] = key
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(
            f"Cannot read the skill at {path}: {error}. Give a folder that has a {FILE} in UTF-8."
        ) from None
    return text, dict(sorted(resources.items())), blobs


def _other_files(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if not is_hidden and file != folder / FILE and file.is_file() and not file.is_symlink():
            yield file


def files(skill: Item) -> dict[str, bytes]:
    """What its folder holds, by path."""
    resources = skill.entry.data.get("resources", {})
    return {FILE: skill.text.encode(), **{name: skill.load(key) for name, key in resources.items()}}
