"""Settings, from the environment or `.env`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from engine.errors import NextbuyError
from engine.events import DEFAULT_BEHAVIORS, Behaviors

if TYPE_CHECKING:
    from store.database import Database
    from store.registry import Registry


class Settings(BaseSettings):
    """Each field is set as NEXTBUY_ and its name in capitals. docs/settings.md explains them."""

    model_config = SettingsConfigDict(
        env_prefix="NEXTBUY_", env_file=".env", extra="ignore", env_ignore_empty=True
    )

    data_dir: Path = Path("nextbuy-data")
    database_url: str | None = None
    redis_url: str | None = None
    model_url: str | None = None
    behaviors: str = ",".join(DEFAULT_BEHAVIORS)
    api_key: SecretStr | None = None

    admit_unlisted: bool = False
    cache_mb: int = Field(64, ge=1)
    cors_origins: str = ""
    token_requests_per_minute: int = Field(300, ge=1)
    max_requests_in_flight: int = Field(512, ge=1)
    auto_migrate: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    text_encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    train_memory_gb: float = Field(8, gt=0)
    train_schedule: str = "0 2 * * *"
    train_timezone: ZoneInfo = ZoneInfo("UTC")
    train_in_server: bool | None = None
    train_timeout_hours: float = Field(12, gt=0)
    keep_models: int = Field(5, ge=2)
    retention_days: int | None = Field(None, ge=1)
    erase_after_hours: float = Field(24, ge=0)

    @field_validator("behaviors")
    @classmethod
    def _is_a_chain(cls, names: str) -> str:
        return ",".join(Behaviors(tuple(name.strip() for name in names.split(","))).names)

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: str) -> str:
        return level.lower()

    @field_validator("train_schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        try:
            croniter(schedule).get_next()
        except ValueError:
            raise ValueError('give a cron expression, such as "0 2 * * *" for 02:00 every day') from None
        return schedule

    @property
    def chain(self) -> Behaviors:
        return Behaviors(tuple(self.behaviors.split(",")))

    @property
    def origins(self) -> list[str]:
        return [origin.strip().rstrip("/") for origin in self.cors_origins.split(",") if origin.strip()]

    @property
    def database_location(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir.resolve() / 'nextbuy.db'}"

    @property
    def models_location(self) -> str:
        return self.model_url or str(self.data_dir.resolve() / "models")

    @property
    def trains_in_server(self) -> bool:
        is_embedded = self.database_location.startswith("sqlite")
        return is_embedded if self.train_in_server is None else self.train_in_server

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {
            f"NEXTBUY_{name.upper()}": value.get_secret_value()
            if isinstance(value, SecretStr)
            else str(value)
            for name, value in self
            if value is not None
        }

    def registry(self, database: "Database") -> "Registry":
        from store.registry import Registry  # loads the engine, which most commands do without

        return Registry(database, self.models_location, self.data_dir.resolve() / "cache")


def load_settings() -> Settings:
    """Read the settings, or say which one is wrong."""
    secrets_dir = os.environ.get("NEXTBUY_SECRETS_DIR") or None
    if secrets_dir and not Path(secrets_dir).is_dir():  # going on without it would open another database
        raise NextbuyError(
            f"NEXTBUY_SECRETS_DIR is {secrets_dir}, which is no folder. Mount it, or unset this."
        )
    try:
        return Settings(_secrets_dir=secrets_dir)
    except ValidationError as error:
        faults = (f"NEXTBUY_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise NextbuyError("Fix this setting. " + "; ".join(faults)) from None
