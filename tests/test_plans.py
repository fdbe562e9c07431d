"""Each paragraph in `plans/` is some source and, in its comments, what the analysis must conclude about it."""

from pathlib import Path

import pytest
from claims import claims_about

PARAGRAPHS = [
    pytest.param(paragraph, id=f"{path.stem}: {paragraph.partition(chr(10))[0]}")
    for path in sorted(Path(__file__).with_name("plans").iterdir())
    for paragraph in path.read_text().strip().split("\n\n")
]


@pytest.mark.parametrize("paragraph", PARAGRAPHS)
def test_what_the_analysis_concludes(paragraph):
    source, *expected = paragraph.split("\n# ")
    claims = claims_about(source)
    headings = [line.rpartition(" -> ")[0] for line in expected]
    assert expected and [f"{heading} -> {claims.get(heading) or 'none'}" for heading in headings] == expected
