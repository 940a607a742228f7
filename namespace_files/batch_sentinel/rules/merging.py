"""How a rule file builds on another."""

from typing import Any

from ..documents import Members


def merged(base: Any, over: Any) -> Any:
    """Mappings merge by key, and lists of entries with ids merge by id. Anything else is replaced."""
    if isinstance(base, Members) and isinstance(over, Members):
        both = Members(over.place)
        both.update(base | {key: merged(base.get(key), value) for key, value in over.items()})
        both.places = base.places | over.places
        return both
    if _has_ids(base) and _has_ids(over):
        # An id that `over` repeats stays repeated, for the lint to find.
        entries, places = list(base), {entry["id"]: index for index, entry in enumerate(base)}
        for entry in over:
            if (index := places.pop(entry["id"], None)) is None:
                entries.append(entry)
            else:
                entries[index] = merged(entries[index], entry)
        return entries
    return over


def without(value: Any, ids: set[str], found: set[str]) -> Any:
    """A copy that lacks the entries with these ids, at any depth. `found` collects those that were there."""
    if isinstance(value, Members):
        rest = Members(value.place)
        rest.update({key: without(member, ids, found) for key, member in value.items()})
        rest.places = value.places
        return rest
    if _has_ids(value):
        found.update(ids & {entry["id"] for entry in value})
        return [entry for entry in value if entry["id"] not in ids]
    return value


def _has_ids(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(e, Members) and isinstance(e.get("id"), str) for e in value)
