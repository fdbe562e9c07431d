"""Gives each database one name, however its clients spell it."""

from awaitsan import system

_PORTS = {"postgres": "5432", "mysql": "3306", "redis": "6379"}
_THIS_HOST = "localhost", "127.0.0.1", "::1"
_BEFORE_THE_PORT = "/.s.PGSQL."  # in the path of PostgreSQL's socket


def server_at(dialect: str, host: object, port: object, database: object) -> object:
    if dialect == "sqlite":
        return system.real_path(str(database))
    name, _, port_in_name = str(host or "").partition(_BEFORE_THE_PORT)
    name = _THIS_HOST[0] if name in _THIS_HOST else name.rstrip("/")
    return name, str(port_in_name or port or _PORTS.get(dialect)), str(database)
