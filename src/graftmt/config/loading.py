"""YAML files and command-line overrides, merged into one `EasyDict`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml
from easydict import EasyDict

from graftmt.errors import UserError, nearest
from graftmt.store.files import user_path

# A wheel holds the configs inside the package; a checkout holds them at its top level.
_PACKAGE = Path(__file__).parents[1]
SHIPPED_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"

ConfigSource = str | Path | Mapping[str, Any] | None
"""A YAML file, the name of a recipe, or the settings themselves."""
Overrides = Mapping[str, Any] | Sequence[str]
"""Values by dotted or nested key, or flags as they are typed."""


class _Loader(yaml.SafeLoader):
    """YAML with the scalars that people and `wandb agent` type.

    PyYAML reads `1e-05` and `None` as text, Norwegian's `no` as false, and `010` as eight.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice; keep one", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*(_\d{3})*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


class _Dumper(yaml.SafeDumper):
    """Quotes text that `_Loader` would read as another type, such as a run named `1e5`."""

    yaml_implicit_resolvers = {**yaml.SafeDumper.yaml_implicit_resolvers, **_Loader.yaml_implicit_resolvers}  # noqa: RUF012


def load_args(config: ConfigSource, overrides: Overrides = ()) -> EasyDict:
    return EasyDict(_paths_as_text(merge(*read_layers(config, overrides))))


def read_layers(config: ConfigSource, overrides: Overrides) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config's settings, and those that override them."""
    base = nested(config) if isinstance(config, Mapping) else read_yaml(find_config(str(config))) if config else {}
    return base, nested(overrides) if isinstance(overrides, Mapping) else parse_overrides(overrides)


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _paths_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_paths_as_text, value))
    return str(value) if isinstance(value, Path) else value


def find_config(name: str) -> Path:
    """A path, else the name of a shipped config."""
    if (path := user_path(name)).is_file():
        return path
    shipped = {file.relative_to(SHIPPED_CONFIGS).as_posix(): file for file in sorted(SHIPPED_CONFIGS.rglob("*.yaml"))}
    for relative, file in shipped.items():
        if name.removeprefix("configs/") in (relative, relative.removesuffix(".yaml"), file.name):
            return file
    raise UserError(f"No config file or shipped config is named {name}. Did you mean {nearest(name, shipped)}?")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader)
    except yaml.reader.ReaderError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        hint = "Write `key: value` lines, indented with plain spaces: no tabs, no-break spaces or ``` fences."
        raise UserError(f"{path} is not valid YAML: {error}\n{hint}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} should hold sections of settings, such as `data:`.")
    # A section whose every line is commented out reads as None.
    return {key: value for key, value in (content or {}).items() if value is not None}


def to_yaml(args: Mapping[str, Any]) -> str:
    """Text that `read_yaml` reads back unchanged."""
    return yaml.dump(dict(args), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def split_overrides(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Tell `--section.key=value`, `--section.key value` and `--section={...}` from the command's own flags."""
    flags, overrides = [], []
    words = iter(argv)
    for word in words:
        key, equals, value = word.partition("=")
        if word.startswith("--") and ("." in key or value.startswith("{")):
            if not equals and (value := next(words, "--")).startswith("--"):
                raise UserError(f"{key} has no value. Settings are given as --section.key=value.")
            overrides.append(f"{key}={value}")
        else:
            flags.append(word)
    return flags, overrides


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """`--a.b=1` and `--a={'b': 1}` both give {"a": {"b": 1}}."""
    args: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.removeprefix("--").partition("=")
        if not (override.startswith("--") and equals):
            raise UserError(f"Cannot read {override!r}. Settings are given as --section.key=value.")
        args = merge(args, nested({key: _parse_value(key, text)}))
    return args


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} gives {"a": {"b": 1}}."""
    args: dict[str, Any] = {}
    for key, value in settings.items():
        for part in reversed(key.split(".")) if isinstance(key, str) else [key]:
            value = {part: value}
        args = merge(args, value)
    return args


def dotted(args: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} gives {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in args.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` applied: groups of settings merge, and any other value is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_groups else value
    return merged


def _parse_value(key: str, text: str) -> Any:
    # A token such as [CLS] and a file named "[draft] a.csv" are text, though YAML would take them for lists.
    if text.startswith(("[", "{", "'", '"')) and not re.fullmatch(r"\[[A-Z]+\]|\[[^]]*\].*[^]\s]", text):
        try:
            return yaml.load(text, _Loader)
        except yaml.YAMLError as error:
            raise UserError(f"Cannot read the value of {key}. A list is typed as \"['a', 'b']\". {error}") from None
    # Anything else is one scalar, so a prefix that ends in ": " or a path with "#" stays whole.
    loader = _Loader("")
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    return loader.construct_object(yaml.ScalarNode(tag, text))
