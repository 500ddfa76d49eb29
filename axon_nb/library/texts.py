"""What the text of a memory, a skill or a rubric must be."""

from axon_nb.core import items
from axon_nb.core.errors import UsageError

MAX_CRITERIA = 30


def checked(value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"Text is expected here, not {type(value).__name__}.")
    return value


def criteria_of(text: str) -> dict[str, str]:
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    criteria = {name.strip(): meaning.strip() for name, _, meaning in lines}
    well_formed = len(criteria) == len(lines) and all(criteria) and all(criteria.values())
    if not (well_formed and 1 <= len(criteria) <= MAX_CRITERIA):
        raise UsageError(
            f"A rubric has 1 to {MAX_CRITERIA} criteria, each as `name: what a good answer does`."
        )
    return criteria


def described(kind: str, name: str, text: str) -> str | None:
    """Checks the text, and gives the description that follows from it, for the kinds that have one."""
    if kind == "memory":
        if not 0 < len(text.strip()) <= items.MAX_DESCRIPTION:
            raise UsageError(
                f"A memory has 1 to {items.MAX_DESCRIPTION:,} characters. Save more as a document."
            )
        return text
    if kind == "skill":
        from axon_nb.library import skills

        own, description = skills.about(text)
        if own != name:
            raise UsageError(f"This skill's name is {name}. Add one of another name as a new skill.")
        return description
    return ", ".join(criteria_of(text)) if kind == "rubric" else None
