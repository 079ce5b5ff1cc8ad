"""The `data` section."""

from graftmt.config.section import Section


class DataConfig(Section):
    source_lang: str | None = None
    target_lang: str | None = None
    train: str | list[str] | None = None
    validation: str | list[str] | None = None
    test: str | list[str] | None = None
    monolingual: str | list[str] | None = None
    max_source_tokens: int = 256
    max_target_tokens: int = 256
