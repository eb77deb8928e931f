"""What `widemargin train --report` puts on its page."""

from pathlib import Path
from typing import Any

import numpy as np

from widemargin.cli.summary import class_rows, measure_name, model_facts, rare_class_notes, score_rows
from widemargin.plot.findings import Findings
from widemargin.plot.report import write_report
from widemargin.tables.training import TrainingResult


def write_training_report(path: Path, data: Path, trained: TrainingResult, summary: dict[str, Any]) -> None:
    fit, scores, importance = trained.fit, summary["held_out"] or {}, summary["importance"]
    columns = {
        each["name"]: ": ".join(filter(None, (each["use"], each["detail"]))) for each in summary["columns"]
    }
    measures = {
        name: f"{value} ({remark})" if remark else value for name, value, remark in score_rows(scores)
    }
    answers, held_out = trained.held_out.answers if trained.held_out else None, None
    if answers and summary["target"]:
        held_out = answers.truth, answers.predicted
        if answers.labels:
            held_out = np.array(answers.labels)[answers.truth], np.array(answers.labels)[answers.predicted]
    write_report(
        path,
        fit.model,
        fit.X,
        fit.y,
        title=f"{summary['target'] or 'Outliers'} in {data.name}",
        scores=scores and {"held-out rows": scores["rows"], **measures},
        held_out=held_out,
        findings=Findings(
            rare_class_notes(scores),
            class_rows(scores),
            importance["columns"] if importance else {},
            measure_name(importance["metric"]) if importance else "",
            summary["strongest_words"],
            answers,
        ),
        search=fit.choice.results,
        details={summary["machine"]: model_facts(summary)} | ({"Columns": columns} if columns else {}),
    )
