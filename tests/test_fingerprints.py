"""Baselines in users' repositories hold these values. None may ever change."""

from pathlib import Path

import pytest

CORPUS = Path(__file__).parent / "corpus"

BY_FIRST_ACCESS = {
    "for": ("racy_list_broadcast.py", "b5738faf73177fab"),
    "while": ("racy_deque_drained.py", "78137654a02c96ba"),
    "match": ("racy_match_on_state.py", "88c059f63292347e"),
    "lambda": ("racy_read_by_a_lambda.py", "12564fb3840a162d"),
    "registration of a callback": ("racy_keepalive_timer.py", "9088c3e372450dab"),
    "start of a call": ("racy_stream_state_assert.py", "38d637f86ce0af20"),
}


@pytest.mark.parametrize("first", BY_FIRST_ACCESS)
def test_each_sort_of_statement_keeps_its_fingerprint(project, first):
    name, fingerprint = BY_FIRST_ACCESS[first]
    project.write(name, (CORPUS / name).read_text())
    project.awaitsan("run", "--report", "out.jsonl", name)
    assert [finding["fingerprint"] for finding in project.findings()] == [fingerprint]


@pytest.mark.parametrize(
    ("layout", "is_same"),
    [
        ("before=self.balance  # größer", True),
        ("'größer'; before = self.balance; 'später'", True),
        ("before = \\\n            self.balance", True),
        ("before = self.balance + 0", False),
    ],
)
def test_only_the_code_of_a_statement_counts(project, layout, is_same):
    source = (project.root / "bank.py").read_text()
    assert "before = self.balance" in source
    project.write("bank.py", source.replace("before = self.balance", layout).encode())
    project.awaitsan("run", "--report", "out.jsonl", "main.py")
    [finding] = project.findings()
    assert (finding["fingerprint"] == "83e29eeb2f1d5bf6") is is_same
