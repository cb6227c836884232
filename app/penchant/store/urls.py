"""Turns PENCHANT_DATABASE_URL into SQLAlchemy's form."""

import re

from sqlalchemy import URL, exc, make_url

from penchant.errors import Invalid
from penchant.settings import Settings

# Without these, a host that vanishes keeps a request waiting for hours. The URL's own parameters outrank them.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_SEVERAL_HOSTS = re.compile(r"(postgres[^:]*://(?:.*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?")


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "penchant.db"))
    spelled = settings.database_url.get_secret_value()
    try:
        url = _parsed(spelled)
    except exc.ArgumentError, ValueError:
        raise Invalid("PENCHANT_DATABASE_URL is not a URL such as postgresql://user:password@host/name") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if spelled.count("@") > 1:  # the rest of the password would be taken for the host, which errors name
            raise Invalid("PENCHANT_DATABASE_URL: write an @ in the user name or password as %40")
        # Left to itself, libpq takes the first host that answers, even a standby.
        primary = {"target_session_attrs": "read-write"} if "," in url.query.get("host", "") else {}
        return url.set(drivername="postgresql+psycopg", query=_POSTGRESQL_DEFAULTS | primary | dict(url.query))
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise Invalid("PENCHANT_DATABASE_URL must name a PostgreSQL database or a SQLite file")


def _parsed(spelled: str) -> URL:
    """libpq lists hosts as `h1:5432,h2:5432`, and SQLAlchemy as `?host=h1,h2&port=5432,5432`."""
    if not (found := _SEVERAL_HOSTS.fullmatch(spelled)):
        return make_url(spelled)
    servers = [make_url(f"postgresql://{server}") for server in found[2].split(",")]
    hosts, ports = ",".join(one.host or "" for one in servers), ",".join(str(one.port or 5432) for one in servers)
    return make_url(found[1] + (found[3] or "")).update_query_dict({"host": hosts, "port": ports})
