"""A verdict stays the same when the access moves into a getter, a setter or a finder with a test of its own."""

import pytest
from handlers import CHECKED, LOST, is_racy_or_not, kinds

CLOBBERED = "clobbered-write"
MINE = "mine = self.others.append(0) or len(self.others)\n"


def method(header, body):
    return f"def {header}:\n    " + body.replace("\n", "\n    ")


@is_racy_or_not
@pytest.mark.parametrize(
    "getter",
    [
        "if self.link is None: raise RuntimeError\nreturn self.link",
        "if not self.link: raise RuntimeError\nreturn self.link",
        "assert self.link\nreturn self.link",
        "return self.link or 'guest'",
        "if self.link: return self.link\nreturn 'guest'",
        "link = self.link\nif link is None: raise RuntimeError\nreturn link",
    ],
)
@pytest.mark.parametrize("use", ["return self.get()", "print(self.get())"])
def test_a_guard_that_any_value_passes_hides_no_clobbered_write(project, is_racy, getter, use):
    handle = f"{MINE}self.link = f'user {{mine}}'; GAP; {use}"
    assert kinds(project, is_racy, handle, method("get(self)", getter)) == [CLOBBERED] * is_racy


@pytest.mark.parametrize(
    ("stored", "getter"),
    [
        ("mine", "if self.link != mine: raise RuntimeError\nreturn self.link"),
        ("mine", "if self.link is None: raise RuntimeError\nreturn self.link.real == mine"),
        ("mine if mine == 1 else None", "if self.link is None: raise RuntimeError\nreturn self.link"),
        ("mine == 1", "if not self.link: raise RuntimeError\nreturn self.link"),
    ],
)
def test_a_guard_that_tells_the_values_apart_is_a_check(project, stored, getter):
    handle = f"{MINE}self.link = {stored}; GAP; print(self.get(mine))"
    assert kinds(project, True, handle, method("get(self, mine)", getter)) == []


@is_racy_or_not
@pytest.mark.parametrize(
    "setter",
    [
        "if self.count != new: self.link = 'dirty'\nself.count = new",
        "old = self.count\nself.count = new\nif old != new: self.link = 'dirty'",
        "old, self.count = self.count, new\nif new == old: return\nself.link = 'dirty'",
        "old = self.count\nif old == new: return\nself.count = new",
    ],
)
def test_a_setter_that_notes_a_change_hides_no_lost_update(project, is_racy, setter):
    handle = f"{MINE}count = self.count; GAP; self.set(count + mine)"
    assert kinds(project, is_racy, handle, method("set(self, new)", setter)) == [LOST] * is_racy


@pytest.mark.parametrize("check", ["old != seen", "old > seen", "self.count != seen"])
def test_a_setter_may_also_compare_with_what_was_read(project, check):
    setter = f"old = self.count\nif old == new: return\nif {check}: self.link = 'late'\nself.count = new"
    handle = f"{MINE}count = self.count; GAP; self.set(count, count + mine)"
    assert kinds(project, True, handle, method("set(self, seen, new)", setter)) == []


@is_racy_or_not
@pytest.mark.parametrize(
    ("error", "prefix"), [("KeyError", ""), ("FileNotFoundError", ""), ("FileNotFoundError", "async ")]
)
def test_a_finder_that_raises_has_checked_for_its_caller(project, is_racy, error, prefix):
    finder = prefix + method("find(self, key)", f"if key not in self.table: raise {error}\nreturn self.table[key]")
    call = f"{'await' if prefix else ''} self.find(1)"
    handle = f"try: return {call}\nexcept {error}: GAP; self.table[1] = object()"
    assert kinds(project, is_racy, handle, finder) == [CHECKED] * is_racy


@pytest.mark.parametrize(
    ("error", "expected"),
    [("KeyError: pass", []), ("LookupError: pass", []), ("OSError: pass", [CHECKED]), ("KeyError: raise", [CHECKED])],
)
@pytest.mark.parametrize("take", ["return self.table.pop(1)", "del self.table[1]"])
def test_the_checking_call_may_handle_a_key_that_its_helper_misses(project, take, error, expected):
    handle = "self.table.setdefault(1, 'link')\nif 1 in self.table:\n    GAP\n"
    handle += f"    try: self.take()\n    except {error}"
    assert kinds(project, True, handle, method("take(self)", take)) == expected


@is_racy_or_not
def test_a_record_that_was_only_found_may_be_replaced_from_a_fresh_read(project, is_racy):
    handle = "self.table.setdefault(1, {'n': 0})\nif self.table.get(1) is None: return\nawait work()\n"
    handle += "self.table[1] = {'n': 1}" if is_racy else "row = self.table[1]; self.table[1] = {'n': row['n'] + 1}"
    assert kinds(project, True, handle) == [CHECKED] * is_racy


def test_nor_after_the_old_record_gave_a_field(project):
    handle = "self.table.setdefault(1, {'n': 0})\nif self.table.get(1) is None: return\n"
    handle += "n = self.table[1]['n']; await work(); self.table[1] = {**self.table[1], 'n': n + 1}"
    assert kinds(project, True, handle) == [CHECKED]


def test_a_getter_may_be_called_for_its_guard_alone(project):
    getter = method("get(self)", "if self.link is None: raise RuntimeError\nreturn self.link")
    assert kinds(project, True, f"{MINE}self.link = mine; GAP; self.get()", getter) == []


def test_a_key_that_was_not_found_gives_no_value_to_report(project):
    finder = method("find(self)", "if 1 not in self.table: raise KeyError\nreturn self.table[1]")
    handle = "try: old = self.find()\nexcept KeyError: old = None\nawait work(old); self.table[1] = object()"
    assert kinds(project, True, handle, finder) == []


@is_racy_or_not
@pytest.mark.parametrize(
    "finder",
    [
        "return next((job for job in self.jobs if job.count == 0), None)",
        "for job in self.jobs:\n        if not job.count: return job",
    ],
)
def test_two_workers_take_the_job_that_a_helper_has_picked(project, finder, is_racy):
    more = f"jobs = []\ndef next_job(self):\n    {finder}"
    handle = "self.jobs.append(Service())\nwhile job := self.next_job(): GAP; job.count = 1; await work(job)"
    assert kinds(project, is_racy, handle, more) == [CHECKED] * is_racy


@pytest.mark.parametrize("mark", ["job.count = 1", "self.count = 1; job.items.append(1)"])
def test_two_tasks_may_both_note_how_a_try_has_ended(project, mark):
    more = "def pick(self):\n    if not self.count: return self"
    assert kinds(project, True, f"while job := self.pick(): await work(job); {mark}", more) == []
