"""Whether two tags for one language, such as zh-CN and zh-TW, stand for the same text."""

from graftmt.languages import language_code, words_of

_CHINESE_SCRIPTS = {"cn": "hans", "sg": "hans", "tw": "hant", "hk": "hant", "mo": "hant"}
_SCRIPTS = {"hans", "hant", "latn", "cyrl", "arab"}


def script_of(tag: str) -> str | None:
    """The script that a tag names, or that its region implies."""
    subtags = words_of(tag)[1:]
    implied = [_CHINESE_SCRIPTS.get(subtag) for subtag in subtags if language_code(tag) == "zh"]
    return next((script for script in (*subtags, *implied) if script in _SCRIPTS), None)


def scripts_differ(first: str, second: str) -> bool:
    return len({script_of(first), script_of(second)} - {None}) > 1


def tag_fits(tag: str, wanted: str) -> bool:
    """`en` fits `en-US`, and the other way round, but `en-GB` does not."""
    regions = {_region_of(tag), _region_of(wanted)} - {None}
    return language_code(tag) == language_code(wanted) and len(regions) < 2 and not scripts_differ(tag, wanted)


def _region_of(tag: str) -> str | None:
    return next((subtag for subtag in words_of(tag)[1:] if len(subtag) < 4), None)
