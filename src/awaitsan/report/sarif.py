"""SARIF 2.1.0, as GitHub code scanning requires it."""

import json
from importlib.metadata import version
from urllib.parse import quote

from awaitsan.finding import Evidence, Finding, Frame, Kind, Record
from awaitsan.report import wording
from awaitsan.report.merge import Merged

MOST_RESULTS = 25_000  # GitHub rejects a file with more
_GENERIC = {"task": "a task", "other": "Another task", "state": "shared state"}


def render(findings: list[Merged]) -> str:
    driver = {"name": "awaitsan", "version": version("awaitsan"), "rules": [_rule(kind) for kind in Kind]}
    run = {"tool": {"driver": driver}, "results": [_result(item) for item in findings[:MOST_RESULTS]]}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _rule(kind: Kind) -> Record:
    rule = wording.RULES[kind]
    return {
        "id": kind.value,
        "shortDescription": {"text": rule.title.format(**_GENERIC).capitalize()},
        "fullDescription": {"text": rule.meaning},
        "help": {"text": f"{rule.meaning} {rule.fix}"},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["concurrency", "correctness"]},
    }


def _message(text: str) -> Record:
    """Square brackets would make a link of source text, and braces a placeholder."""
    for mark in "\\[]":
        text = text.replace(mark, "\\" + mark)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _location(frame: Frame, source: str) -> Record:
    line, start = max(frame.line, 1), getattr(frame, "column", 1)
    # Columns count UTF-16 code units.
    end = start + max(len(source.encode("utf-16-le", "replace")) // 2, 1)
    region = {"startLine": line, "startColumn": start, "endLine": line, "endColumn": end}
    return {"physicalLocation": {"artifactLocation": {"uri": quote(frame.path)}, "region": region}}


def _result(item: Merged) -> Record:
    finding = item.finding
    title = wording.title(finding)
    return {
        "ruleId": finding.kind.value,
        "ruleIndex": list(Kind).index(finding.kind),
        "level": "warning" if finding.evidence is Evidence.PREDICTED else "error",
        "message": _message(f"Race: {title}. {wording.hint(finding)}"),
        "locations": [_location(finding.then, finding.then.source)],
        "partialFingerprints": {"awaitsan/v1": finding.fingerprint},
        "occurrenceCount": max(finding.count, 1),
        "codeFlows": [{"threadFlows": _thread_flows(finding)}],
    }


def _thread_flows(finding: Finding) -> list[Record]:
    flows: dict[bool, Record] = {}
    for order, step in enumerate(wording.steps(finding), 1):
        if step.place is not None:
            flow = flows.setdefault(step.is_other, {"id": step.actor, "message": _message(step.actor), "locations": []})
            location = _location(step.place, step.source) | {"message": _message(f"{step.actor} {step.action}")}
            flow["locations"].append({"location": location, "executionOrder": order})
    return list(flows.values())
