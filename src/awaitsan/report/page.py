"""One self-contained HTML page."""

from importlib.resources import files

import jinja2

from awaitsan.report import text, wording
from awaitsan.report.coverage import UNTRIED, Coverage
from awaitsan.report.merge import Merged


def render(findings: list[Merged], overview: str, coverage: Coverage) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = text.printable
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(
        findings=findings,
        overview=overview,
        coverage=coverage,
        untried=UNTRIED,
        kinds=sorted({item.finding.kind.value for item in findings}),
        paths=sorted({path for item in findings for path in _paths(item)}),
        paths_of=_paths,
        wording=wording,
        where=text.where,
    )


def _paths(item: Merged) -> list[str]:
    finding = item.finding
    return sorted({access.path for access in (finding.first, finding.other, finding.then) if access is not None})
