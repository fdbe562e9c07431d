"""Hooks each client when the program imports it. Until then, nothing else of this package is loaded."""

from functools import cached_property, partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from awaitsan import late
from awaitsan.backends.patching import when_imported
from awaitsan.faults import let_finalizers_import
from awaitsan.watching.sites import Site
from awaitsan.watching.stamps import Watch

if TYPE_CHECKING:
    from awaitsan.stores.alchemy import Alchemy
    from awaitsan.stores.hooks import Hooks

_REDIS = {f"{name}{part}.client": name.title() for name in ("redis", "valkey") for part in ("", ".asyncio")}
_DRIVERS = ("asyncpg", "aiosqlite", "psycopg")
_DJANGO = {
    "django.db.backends.utils": "hook_cursor",
    "django.db.backends.base.base": "hook_transactions",
    "django.db.models.sql.compiler": "hook_results",
}


class Clients:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.unwatched: dict[str, str] = {}
        self._is_wanted, self._is_installed = True, False

    @cached_property
    def hooks(self) -> "Hooks":
        with late.importing():
            from awaitsan.stores.hooks import Hooks
            from awaitsan.stores.ledger import Ledger

        hooks = Hooks(Ledger(self._watch), self.unwatched)
        hooks.is_wanted = self._is_wanted
        let_finalizers_import()
        return hooks

    @cached_property
    def _alchemy(self) -> "Alchemy":
        with late.importing():
            from awaitsan.stores.alchemy import Alchemy

        return Alchemy(self.hooks)

    def want(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._watch.on_file = self._opening if is_wanted else None
        if "hooks" in vars(self):
            self.hooks.is_wanted = is_wanted
        if is_wanted and not self._is_installed:
            self._is_installed = True
            for name in (*_REDIS, *_DRIVERS, *_DJANGO, "sqlalchemy", "sqlalchemy.orm"):
                when_imported(name, partial(self._hook, name))

    @cached_property
    def _files(self) -> Any:
        return late.module("awaitsan.stores.files")

    def _opening(self, site: Site, path: object, frame: FrameType) -> None:
        self._files.opening(self.hooks.ledger, site, path, frame)

    def _hook(self, name: str, module: Any) -> None:
        try:
            if name in _REDIS:
                late.module("awaitsan.stores.redis").hook(self.hooks, _REDIS[name], module)
            elif name in _DJANGO:
                getattr(late.module("awaitsan.stores.django"), _DJANGO[name])(self.hooks, module)
            elif name in _DRIVERS:
                getattr(late.module("awaitsan.stores.drivers"), f"hook_{name}")(self.hooks, module)
            else:
                (self._alchemy.hook_core if name == "sqlalchemy" else self._alchemy.hook_orm)(module)
        except Exception as error:  # whatever another release of the client raises
            self.unwatched[name.partition(".")[0]] = f"this release cannot be hooked ({type(error).__name__})"
        let_finalizers_import()

    def reset(self) -> None:
        if "hooks" in vars(self):
            self.hooks.reset()
        if "_alchemy" in vars(self):
            self._alchemy.reset()
