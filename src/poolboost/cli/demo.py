"""``poolboost demo``: simulate pooled tests, analyse them and write the report."""

from pathlib import Path
from typing import Any

from poolboost.cli.job import choice_option, folder_option, job_command, job_named, report_options
from poolboost.workflows.outcome import Outcome, Paragraph
from poolboost.workflows.sources import ReportSettings

EXAMPLES = """\b
Examples:
  poolboost demo
  poolboost demo --example mosquitoes
  poolboost demo --quick --out first-try
"""
_FIRST_RUN = "The first run after installing also compiles the numerical code, once.\n"


@job_command("demo", EXAMPLES)
@folder_option(
    "The folder for the simulated lab file and the results.",
    default="poolboost-demo",
    show_default=True,
)
@choice_option(
    "--example", "clinic", "mosquitoes", help="A risk model, or a weekly surveillance report."
)
@report_options
def command(example: str, out: Path, report: ReportSettings) -> Outcome:
    """Simulate a clinic's or a mosquito programme's pooled tests, and write the report."""
    from poolboost.workflows import demo

    chosen = demo.EXAMPLES[example]
    job = job_named(chosen.job)

    def analyse(settings: dict[str, Any]) -> Outcome:
        settings |= {k: v for k, v in vars(report).items() if v and k in job.settings}
        yield Paragraph(f"Now running:\n\n  {job.command_line(settings)}\n", aside=True)
        yield Paragraph(_FIRST_RUN, aside=True)
        yield from job.outcome(settings)

    return demo.demo(chosen, out, report.seed, analyse)
