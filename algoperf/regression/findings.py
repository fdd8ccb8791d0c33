"""What a regression found, as JUnit XML and as Markdown."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from algoperf.files import replacing
from algoperf.regression.runs import Cell

JUNIT_TAGS = {"drifted": "failure", "failed": "error"}


@dataclasses.dataclass(frozen=True)
class Finding:
    cell: Cell
    check: Literal["curve", "convergence"]
    outcome: Literal["passed", "recorded", "drifted", "failed"]
    detail: str
    seconds: float = 0.0

    @property
    def is_bad(self) -> bool:
        return self.outcome in JUNIT_TAGS

    def __str__(self) -> str:
        where = f"{self.cell.workload} {self.cell.source.framework} {self.check}"
        return f"{self.outcome.upper() if self.is_bad else self.outcome} {where}: {self.detail}"


def verdict(findings: Sequence[Finding]) -> str:
    bad = sum(finding.is_bad for finding in findings)
    if bad:
        return f"{bad} of {len(findings)} checks drifted or failed."
    return f"All {len(findings)} {findings[0].outcome}."


def _visible(text: str) -> str:
    """XML cannot hold the control codes that a run may print."""
    return re.sub(r"[\x00-\x08\x0b-\x1f]", "?", text)


def junit(findings: Sequence[Finding]) -> bytes:
    counts = {f"{tag}s": sum(x.outcome == key for x in findings) for key, tag in JUNIT_TAGS.items()}
    totals = {"name": "algoperf regression", "tests": len(findings), **counts}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {k: str(x) for k, x in totals.items()})
    for each in findings:
        names = {"classname": each.cell.name, "name": each.check, "time": f"{each.seconds:.1f}"}
        case, detail = ElementTree.SubElement(suite, "testcase", names), _visible(each.detail)
        message = {"message": detail.partition("\n")[0]} if each.is_bad else {}
        ElementTree.SubElement(
            case, JUNIT_TAGS.get(each.outcome, "system-out"), message
        ).text = detail
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def markdown(findings: Sequence[Finding]) -> bytes:
    def as_text(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!@#])", r"\\\1", " ".join(_visible(text).split()))

    lines = [f"## Regression of {findings[0].cell.algorithm}", "", verdict(findings), ""]
    lines += ["| Workload | Framework | Check | Outcome | Detail |", "|---|---|---|---|---|"]
    for each in sorted(findings, key=lambda each: not each.is_bad):
        outcome = f"**{each.outcome}**" if each.is_bad else each.outcome
        cells = as_text(each.cell.workload), each.cell.source.framework, each.check, outcome
        lines.append(f"| {' | '.join(cells)} | {as_text(each.detail)} |")
    return "\n".join([*lines, ""]).encode()


def write_reports(folder: Path, findings: Sequence[Finding]) -> None:
    for name, content in {"junit.xml": junit(findings), "summary.md": markdown(findings)}.items():
        with replacing(folder / name) as file:
            file.write(content)
