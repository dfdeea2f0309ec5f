"""The triage folder, and the answers that it already holds."""

import json
from pathlib import Path

from reducer.bundle.storage import read_record, remove_bundle
from reducer.errors import BadInput
from reducer.options import Options
from reducer.workflows import resume
from reducer.workflows.triage.summary import Answer

NAME = "triage.jsonl"
BUGS = "bugs"


class Journal:
    """The answers of one triage, kept on disk as they come."""

    def __init__(self, folder: Path, options: Options, asked: dict[str, str] | None = None) -> None:
        self.folder, self.path = folder, folder / NAME
        self.answers: dict[str, Answer] = {}
        self.check_folder(folder)
        asked = asked or resume.digests(options)
        if options.resume and self.path.exists():
            header, *entries = resume.whole_lines(self.path) or [{}]
            resume.refuse_if_changed(header, asked, self.path)
            # What could not be judged may be judged now.
            self.answers = {e["task"]: e["answer"] for e in entries if e["answer"]["outcome"] != "unjudged"}
            self._append("")
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.path.write_text(json.dumps({"format": resume.FORMAT, "asked": asked}) + "\n", "utf-8")
        except OSError as error:
            raise BadInput(f"cannot write {folder}: {error.strerror}") from None

    @staticmethod
    def check_folder(folder: Path) -> None:
        """Raises `BadInput` for a folder that holds something else."""
        if any(folder.iterdir()) and not (folder / NAME).exists():
            raise BadInput(f"{folder} is not empty and is not a triage of ours; choose another folder with -o")

    def note(self, task: str, answer: Answer) -> None:
        """Writes down an answer."""
        self.answers[task] = answer
        self._append(json.dumps({"task": task, "answer": answer}))

    def _append(self, line: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    def keep_only(self, bundles: set[Path]) -> None:
        """Removes our bundles of merged duplicates, and those of an earlier run."""
        for folder in (self.folder / BUGS).glob("*"):
            if folder not in bundles and read_record(folder) is not None:
                remove_bundle(folder)
