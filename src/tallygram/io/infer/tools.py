"""What is known of each tool's exports. To support another tool, add it to `TOOLS`.

Every name is a regular expression that must match a whole heading, in any case.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Tool:
    name: str
    marks: tuple[str, ...]  # Columns that together give the tool away.
    bookkeeping: str = "(?!)"  # Columns that are never guessed to be the text or the label.
    text: tuple[str, ...] = ()  # Where it keeps the text, best first.
    label: str = "(?!)"  # Where it keeps the labels, if not under the name `label`.
    separators: str = ""  # What it may put between the labels of one cell.
    verdict: str | None = None  # A column that accepts, rejects or ignores the row's label.
    # Each form of a header of several rows, as a cell that each of the rows has.
    headers: tuple[tuple[str, ...], ...] = ()


_IMPORT_ID = r"""\{["']ImportId["'].*"""

LABEL_STUDIO_TASKS = Tool(
    "Label Studio",
    marks=("data", "annotations|completions|predictions"),
    bookkeeping=r"data|meta|id|inner_id|project|file_upload|drafts|completions|\w*(annotations"
    r"|predictions|comment_count|comment_authors|_at|_by)",
)
SURVEYMONKEY = Tool(
    "SurveyMonkey",
    marks=("Respondent ?ID|respondent_id", "Collector ?ID|collector_id"),
    bookkeeping=r"(respondent|collector).?id|(start|end).?date|date.(created|modified)"
    r"|(ip|email).address|(first|last).?name|custom.(data ?)?\d*",
    headers=((".+", "Open-Ended Response"), ("Respondent ?ID|respondent_id", "Response|Other .*")),
)
TOOLS = (
    LABEL_STUDIO_TASKS,
    Tool(
        "Label Studio",  # JSON-MIN and CSV.
        marks=("annotator", "annotation_id"),
        bookkeeping="id|annotator|annotation_id|created_at|updated_at|lead_time|agreement|history",
    ),
    Tool(
        "Prodigy",
        marks=("answer", "label|accept|_input_hash"),
        bookkeeping=r"_\w+|options|config|meta|score|priority|spans|tokens",
        label="accept",
        verdict="answer",
    ),
    Tool("spaCy", marks=("cats",), label="cats"),
    Tool("Annif", marks=("text", "subjects|subject_uris"), label="subjects|subject_uris"),
    Tool(
        "Jira",
        marks=("Summary", "Issue key|Work item key"),
        bookkeeping=r"(Issue|Work item|Parent) (key|id)|Project .*|Watchers.*|Attachment",
        text=("Description", "Summary"),
        separators=",;",  # In a workbook. In CSV it repeats the column instead.
    ),
    Tool(
        "Qualtrics",
        marks=("StartDate|Start Date|RecordedDate", "ResponseId|Response ID|EndDate"),
        bookkeeping=r"(Start|End|Recorded) ?Date|Status|IP ?Address|Progress|Duration \(.*"
        r"|Finished|Response ?(ID|Type)|Recipient.*|External.*Reference|Location ?L.*itude"
        r"|Distribution ?Channel|User ?Language|Q_\w+",
        separators=",",
        headers=(
            (".+", ".+", _IMPORT_ID),
            (".+", _IMPORT_ID),
            ("StartDate|ResponseId|V1", "Start Date|(?-i:Response ?ID)"),
        ),
    ),
    SURVEYMONKEY,
    Tool(
        "Microsoft Forms",
        marks=("Start time", "Completion time"),
        bookkeeping="ID|(Start|Completion|Last modified) time|Email|Name|Language",
        separators=";",
    ),
    Tool(
        "Google Forms",
        marks=("(?-i:Timestamp)",),  # Many other tables have a `timestamp`.
        bookkeeping="Timestamp|Email Address|Username",
        separators=",;",  # From its sheet, and from its own download.
    ),
    Tool("doccano", marks=("id", "text|data", "label"), bookkeeping="Comments", separators="#"),
)
UNKNOWN_TOOL = Tool("", marks=())


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [
        name for name in names if re.fullmatch(pattern, name.strip(), re.DOTALL | re.IGNORECASE)
    ]


def guess_tool(names: Sequence[str]) -> Tool:
    """The tool that exports a table with these columns."""
    found = (tool for tool in TOOLS if all(matching(mark, names) for mark in tool.marks))
    return next(found, UNKNOWN_TOOL)


def header_form(rows: Sequence[Sequence[str]]) -> tuple[Tool, int] | None:
    """The tool whose header of several rows starts `rows`, and the number of its rows."""
    for tool in TOOLS:
        for form in tool.headers:
            if len(rows) >= len(form) and all(map(matching, form, rows)):
                return tool, len(form)
    return None
