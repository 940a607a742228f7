"""The requests of each round: cut into parts, chosen for a retry, and written again where their files are gone."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..errors import BatchSentinelError
from ..files import scratch_folder
from ..model.answer import Outcome
from ..providers.base import Provider
from ..results.summary import REJECTED_FILE, RETRY_FILE
from ..verification.job_receipt import Stage
from .manifest import Gap, Manifest, Part, Round
from .outcomes import Outcomes
from .policy import is_redone
from .preflight import Preflight, Split, preflight, submission_of
from .request_file import RequestFile, UnreadableFileError, clean_lines
from .sections import Section, Splitter, range_of, section_name
from .workspace import SOURCE_FILE, TRUNCATED_FILE, Workspace, batch_file, part_file

_OFFERS_KEPT = 5


class LostRequestsError(BatchSentinelError):
    """A round's requests are gone, and cannot be written again."""


@dataclass
class Rounds:
    manifest: Manifest
    provider: Provider
    files: Workspace

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.provider, self.files)

    def section_path(self, place: Part | Gap) -> Path:
        own = self.files.folder / (name := section_name(place.round, place.section))
        if not self.files.has(name) or (own.exists() and own.stat().st_size != self.manifest.section(place).size):
            self._restore(place.round)
        return self.files.path(name)

    def lines(self, place: Part | Gap) -> Iterator[bytes]:
        return islice(clean_lines(self.section_path(place)), place.start, place.stop)

    def file_of(self, part: Part) -> RequestFile:
        copy = self.files.folder / part_file(part)
        try:
            return range_of(self.manifest.section(part), self.section_path(part), part.start, part.stop, copy)
        except UnreadableFileError as error:
            raise LostRequestsError(f"{error}. Remove it, so that it is written again.") from error

    def discard(self, part: Part) -> None:
        """Removes the copy that `file_of` may have made."""
        (self.files.folder / part_file(part)).unlink(missing_ok=True)

    def retried(self, parts: list[Part]) -> dict[str, int]:
        """The ids that these parts sent again, each with its last round."""
        later = sorted((part for part in parts if part.round > 1), key=lambda part: part.round)
        return {self.outcomes.id_of(line): part.round for part in later for line in self.lines(part)}

    def require_for_retry(self, number: int) -> list[Part]:
        """Returns the parts whose losses that round takes."""
        parts = [part for part in self.manifest.at_stage(Stage.COLLECTED) if part.round < number]
        names = [batch_file(part, kind) for part in parts for kind in (REJECTED_FILE, RETRY_FILE, TRUNCATED_FILE)]
        self.files.require([*names, *(section_name(part.round, part.section) for part in parts if part.round > 1)])
        return parts

    def open(self, accept: Collection[str], max_tokens: int | None, checks: str) -> None:
        """Adds a retry round."""
        accept, outstanding = sorted(map(str, accept)), self.manifest.outstanding().items()
        sections, digest = self._write_retry(len(self.manifest.rounds) + 1, accept, max_tokens)
        taken = [(loss, count) for loss, count in outstanding if is_redone(loss, accept, max_tokens)]
        self.manifest.rounds.append(
            Round(sections=sections, taken=taken, accept=accept, max_tokens=max_tokens, checks=checks, digest=digest)
        )

    def note_offer(self, retry_file: Path) -> None:
        digest = self._preflight(retry_file, lambda *_: None).digest
        self.manifest.offered = [*dict.fromkeys([*self.manifest.offered, digest])][-_OFFERS_KEPT:]

    def _write_retry(self, number: int, accept: list[str], max_tokens: int | None) -> tuple[list[Section], str]:
        parts = self.require_for_retry(number)
        deciding = self.outcomes.deciding_rounds(self.retried(parts), parts, accept)
        with scratch_folder(self.files.folder) as scratch:
            with (scratch / RETRY_FILE).open("wb") as file:
                for part in sorted(parts, key=lambda part: (part.round, part.section, part.start)):
                    for request_id, loss, line in self.outcomes.resendable(part):
                        if deciding.get(request_id, 1) == part.round and is_redone(loss, accept, max_tokens):
                            file.write(
                                line if loss.retryable else self.outcomes.with_token_limit(line, max_tokens or 0)
                            )
            return self._split(scratch / RETRY_FILE, number)

    def _preflight(self, path: Path, split: Split) -> Preflight:
        submission, models = (
            submission_of(self.provider.name),
            {each.model for each in self.manifest.rounds[0].sections},
        )
        model = models.pop() if submission.model_on_batch and len(models) == 1 else None
        return preflight(path, submission, split, model)

    def _split(self, path: Path, number: int) -> tuple[list[Section], str]:
        with scratch_folder(self.files.folder) as scratch:
            splitter = Splitter(scratch, number)
            found = self._preflight(path, splitter.add)
            if problem := next((each for each in found.problems if each.line), None):
                raise LostRequestsError(f"The requests of round {number} do not pass preflight: {problem}")
            sections = splitter.close()
            for index in range(len(sections)):
                (scratch / section_name(number, index)).replace(self.files.folder / section_name(number, index))
        return sections, found.digest

    def _restore(self, number: int) -> None:
        wanted = self.manifest.rounds[number - 1]
        if number == 1:
            sections, _ = self._split(self.files.path(SOURCE_FILE), 1)
        elif unread := [part for part in self.manifest.at_stage(Stage.SENT) if part.round < number]:
            raise LostRequestsError(f"Its requests follow from the results of {unread[0].batch_id}, which are unread.")
        else:
            # A check that was added since may reject more answers.
            others = [] if wanted.takes(Outcome.OFF_SCHEMA) else [Outcome.OFF_SCHEMA.value]
            sections, _ = self._write_retry(number, wanted.accept + others, wanted.max_tokens)
        if [each.digest for each in sections] != [each.digest for each in wanted.sections]:
            for index in range(len(sections)):
                (self.files.folder / section_name(number, index)).unlink()
            source = "The request file has changed" if number == 1 else "The earlier results are now judged differently"
            raise LostRequestsError(f"{source}, so the requests of round {number} cannot be written again.")
