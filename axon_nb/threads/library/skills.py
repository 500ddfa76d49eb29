"""Skills in the Agent Skills layout: a folder with a SKILL.md, whose front matter names and describes it."""

import hashlib
import re
from pathlib import Path

import yaml

from axon_nb.core import items
from axon_nb.core.errors import UsageError
from axon_nb.core.items import Item

FILE = "SKILL.md"
MAX_FILES = 500
MAX_FRONT = 10_000
_FRONT = re.compile(rf"\s*---[ \t]*\n(.{{0,{MAX_FRONT}}}?)\n---[ \t]*(?:\n|$)", re.DOTALL)


def about(text: str) -> tuple[str, str]:
    """The name and description."""
    try:
        match = _FRONT.match(text)
        front = yaml.load(match[1], yaml.BaseLoader) if match else {}
        name, description = front["name"], front["description"]
    except (yaml.YAMLError, KeyError, TypeError, RecursionError):
        name = description = None
    if not (isinstance(name, str) and isinstance(description, str) and 0 < len(description.strip()) <= 1024):
        raise UsageError(
            f"{FILE} needs a name and a description (up to 1,024 characters) in YAML between --- lines."
        )
    if len(name) > 64 or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name) or name != name.lower():
        raise UsageError(
            f"A skill's name is up to 64 lower-case letters, digits and single hyphens: not {name!r:.70}."
        )
    return name, description.strip()


def composed(name: str, description: str, body: str) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", name.lower()))[:64].strip("-") or "skill"
    front = yaml.safe_dump(
        {"name": slug, "description": description.strip()[:1024] or slug}, allow_unicode=True, sort_keys=False
    )
    return f"---\n{front}---\n\n{body.strip()}\n"


def read(path: Path) -> tuple[str, dict[str, str], dict[str, bytes]]:
    """Its SKILL.md, the hash of each other file by path, and their bytes. Links are not followed."""
    folder = path if path.is_dir() else path.parent
    resources: dict[str, str] = {}
    blobs, size = {}, 0
    try:
        items.check_size(FILE, (main := folder / FILE if path.is_dir() else path).stat().st_size)
        text = main.read_text(encoding="utf-8-sig")
        for file in folder.rglob("*") if path.is_dir() else ():
            parts = file.relative_to(folder).parts
            if (
                file.is_file()
                and not file.is_symlink()
                and file != main
                and not any(p.startswith(".") for p in parts)
            ):
                items.check_size(folder.name, size := size + file.stat().st_size)
                if len(resources) == MAX_FILES:
                    raise UsageError(f"{folder} has over {MAX_FILES} files. Give the skill's own folder.")
                data = file.read_bytes()
                blobs[key := hashlib.sha256(data).hexdigest()] = data
                resources["/".join(parts)] = key
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(
            f"Cannot read the skill at {path}: {error}. Give a folder that has a {FILE} in UTF-8."
        ) from None
    return text, dict(sorted(resources.items())), blobs


def files(skill: Item) -> dict[str, bytes]:
    """What its folder holds, by path."""
    resources = skill.entry.data.get("resources", {})
    return {FILE: skill.text.encode(), **{name: skill.load(key) for name, key in resources.items()}}
