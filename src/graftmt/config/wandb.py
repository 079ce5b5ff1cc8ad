"""The `wandb` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from graftmt.config.section import Auto, Section


class WandbConfig(Section):
    project: str | None = Field(default=None, max_length=128)
    """The W&B project. Unset, it is WANDB_PROJECT, else `graftmt`."""
    entity: str | None = None
    """The team or user that owns the project."""
    name: str | None = None
    """The run's name. Unset, it is WANDB_NAME, else the name of the run's folder."""
    group: str | None = None
    """Runs with the same group are shown together."""
    tags: list[Annotated[str, StringConstraints(min_length=1, max_length=64)]] = Field(default_factory=list)
    """Labels to filter runs by."""
    mode: Auto | Literal["online", "offline", "disabled"] = "auto"
    """`auto` follows WANDB_MODE. With no login or no server, a run goes on offline."""
    log_samples: bool = False
    """Upload a table of sample translations. Otherwise no sentence reaches W&B."""

    @field_validator("project")
    @classmethod
    def _check_project(cls, project: str | None) -> str | None:
        if project and set(project) & set(r"/\#?%:"):
            raise ValueError(r"W&B allows none of / \ # ? % : in a project's name. A team goes in wandb.entity.")
        return project

    @field_validator("tags", mode="before")
    @classmethod
    def _split_tags(cls, tags: Any) -> Any:
        """`--wandb.tags=a,b` means what it does in WANDB_TAGS."""
        return [tag.strip() for tag in str(tags).split(",")] if isinstance(tags, str | int | float) else tags or []
