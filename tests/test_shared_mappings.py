"""Each call puts its own user under one key of a shared mapping, as with the headers of a client."""

import pytest
from handlers import is_racy_or_not, kinds

CLOBBERED = "clobbered-write"
CLIENT = """
KEY = "user"
headers = MAPPING

async def send(self, headers):
    return str(headers)

async def request(self):
    GAP
    return await self.send(headers=self.headers)

async def dump(self):
    GAP
    await self.send(str(self.headers))

def sign_in(self, user):
    self.headers["user"] = user

async def fetch(self, user):
"""


def found(project, is_racy, steps, mapping="{}", options=()):
    more = CLIENT.replace("MAPPING", mapping) + "".join(f"    {step}\n" for step in steps.split("; "))
    return kinds(project, is_racy, "await self.fetch(object())", more, options)


@is_racy_or_not
@pytest.mark.parametrize(
    "steps",
    [
        "self.headers['user'] = user; GAP; return await self.send(headers=self.headers)",
        "self.headers[self.KEY] = [user]; GAP; return {**self.headers}",
        "self.headers['user'] = user; GAP; copy = dict(self.headers); return await self.send(copy)",
        "self.headers['user'] = user; return await self.request()",
        "self.sign_in(user); reply = await self.request(); self.others.append(reply)",
        "self.headers.update({Service: [user]}); GAP; return dict(self.headers)[Service]",
        "self.headers.update(user=user); GAP; print(self.headers['user'])",
        "self.headers.update({'user': user, 'kind': 1}); GAP; print(self.headers.get('user'))",
        "self.headers.update({'user': user}); return await self.request()",
    ],
)
def test_a_call_gets_what_another_has_stored(project, steps, is_racy):
    assert found(project, is_racy, steps) == [CLOBBERED] * is_racy


@pytest.mark.parametrize(
    "steps",
    [
        "self.headers['user'] = user; await self.dump()",
        "self.headers['user'] = user; await self.request()",
        "self.headers['user'] = user; GAP; await self.send(self.headers)",
        "self.headers['user'] = user; GAP; return len(self.headers)",
        "self.headers['user'] = user; GAP; return list(self.headers)",
        "self.headers['user'] = user; GAP; return {'user': user}",
        "self.headers['latest'] = object(); GAP; return dict(self.headers)",
        "self.headers['service'] = [self]; GAP; return dict(self.headers)",
        "self.headers['signed in'] = bool(user); GAP; return dict(self.headers)",
        "key = str(self); self.headers[key] = user; GAP; return dict(self.headers)",
        "self.headers[str(self)] = user; GAP; return dict(self.headers)",
        "self.headers.update(user=self.headers.get('user') or user); GAP; print(self.headers['user'])",
        "self.headers.update(kind=1); GAP; print(self.headers['kind'])",
    ],
)
def test_the_mapping_may_be_saved_or_hold_the_latest_of_something(project, steps):
    assert found(project, True, steps) == []


@is_racy_or_not
def test_the_mapping_may_be_a_librarys(project, is_racy):
    steps = "self.headers['user'] = user; return await self.request()"
    assert found(project, is_racy, steps, "__import__('collections').UserDict()") == [CLOBBERED] * is_racy


def test_it_is_predicted_too(project):
    more = CLIENT.replace("MAPPING", "{}") + "    self.headers['user'] = user\n    return await self.request()"
    handle = "if self.items: self.items.pop(); await asyncio.sleep(0.05)\nawait self.fetch(object())"
    assert kinds(project, True, handle, more, ["--predict"]) == [CLOBBERED]
    assert project.findings()[0]["evidence"] == "predicted"
