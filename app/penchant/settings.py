"""Settings, from PENCHANT_ environment variables or a .env file."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from penchant import logs
from penchant.errors import Invalid
from penchant_models.config import Effort


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PENCHANT_", env_file=".env", env_ignore_empty=True, extra="ignore", allow_inf_nan=False
    )

    data_dir: Path = Path("penchant-data")
    database_url: SecretStr | None = None
    artifacts_url: str | None = None
    rating_min: float | None = None
    rating_max: float | None = None
    event_days: float | None = Field(None, gt=0, le=36_500)
    auto_train: bool = True
    train_effort: Effort = "normal"
    dask_address: str | None = None
    keep_versions: int = Field(5, ge=2)  # the version before the live one may still be answering a request
    lease_seconds: float = Field(20, ge=1, le=86_400)
    cache_megabytes: int = Field(256, ge=0)
    admin_key: SecretStr | None = None
    cors_origins: Annotated[list[str], NoDecode] = []
    log_format: logs.Format = "auto"
    log_requests: bool = False
    demo_shop: bool = False

    @field_validator("admin_key")
    @classmethod
    def _sendable(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", key.get_secret_value()):
            raise ValueError("must be printable ASCII with no space at either end, to be sent in a header")
        return key

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _origins(cls, given: str | list[str]) -> list[str]:
        """Spelled as browsers send them."""
        named = given.replace(",", " ").split() if isinstance(given, str) else given
        origins = [
            re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", one.lower().removesuffix("/")) for one in named
        ]
        for origin in origins:
            if not re.fullmatch(r"[a-z][a-z\d+.-]*://([\w.-]+|\[[\w:]+\])(:\d+)?", origin, re.ASCII):
                raise ValueError(f"{origin} is not an origin such as https://shop.example.org; there are no wildcards")
        return origins

    @field_validator("artifacts_url")
    @classmethod
    def _known_kind(cls, url: str | None) -> str | None:
        if url and "://" in url and not url.startswith(("s3://", "file://")):
            raise ValueError("must be a folder or an s3:// URL")
        return url

    @field_validator("dask_address")
    @classmethod
    def _shared_database(cls, address: str | None, known: ValidationInfo) -> str | None:
        url = known.data.get("database_url")
        if address and not (url and url.get_secret_value().startswith("postgres")):
            raise ValueError("needs PENCHANT_DATABASE_URL to name PostgreSQL, from which Dask's workers read")
        if address and not re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d{1,5}", address):
            raise ValueError("must be the scheduler's address, such as tcp://host:8786")
        return address


def load() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        causes = (f"PENCHANT_{str(cause['loc'][0]).upper()}: {cause['msg']}" for cause in error.errors())
        raise Invalid("; ".join(causes)) from None
