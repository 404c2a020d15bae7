"""Writing records, and following them back to whatever has changed."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asrkit.errors import UserError, some
from asrkit.files import is_stream
from asrkit.provenance import digests, file_digests, folder_digests
from asrkit.stored.made_from import Kind, Record, Source, read_record, write_record

logger = logging.getLogger(__name__)
STAGE, ALLOW_STALE = "ASRKIT_STAGE", "ASRKIT_ALLOW_STALE"  # utils/recipe.sh sets them
UNRECORDED = "unrecorded"  # the digest of a training that began without a record
_CHANGED_DIGESTS = {
    "cmvn": "the CMVN statistics differ",
    "bpemodel": "the sentencepiece model differs",
    "front_end": "the filterbanks, their CMVN, the transforms or the bandwidth differ",
}


def current_stage() -> int | None:
    stage = os.environ.get(STAGE, "")
    return int(stage) if stage.removeprefix("-").isdecimal() else None


def is_set(switch: str) -> bool:
    return os.environ.get(switch, "").lower() in ("true", "1")


def refuse(cause: str, cure: str) -> None:
    """Stop, unless the user has chosen to go on with what is stale."""
    if is_set(ALLOW_STALE):
        logger.warning("%s", cause)
        return
    override = f"{ALLOW_STALE}=true" if current_stage() is None else "--allow-stale true"
    raise UserError(cause, cure=f"{cure} ({override} goes on regardless.)")


def how_to_remake(output: Path, record: Record) -> str:
    if record.stage is None:
        return f"Make {shown(output)} again, with asrkit {record.command}."
    return start_from(record.stage)


def start_from(stage: int) -> str:
    return f"Start from stage {stage}: ./run.sh --stage {stage}"


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Name the settings that both have, with other values."""
    return some(
        _CHANGED_DIGESTS.get(name) or f"{name.replace('_', '-')} is {value} and was {then[name]}"
        for name, value in now.items()
        if value != "" and then.get(name, value) != value
    )


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


@dataclass(frozen=True)
class Stale:
    output: Path
    record: Record
    changed: Sequence[Source]

    @property
    def is_binding(self) -> bool:
        return any(source.binding for source in self.changed)

    def __str__(self) -> str:
        paths = [s.path.parent if s.kind == "training" else s.path for s in self.changed]
        names = list(dict.fromkeys(map(shown, paths)))
        output = self.output.parent if self.record.command.endswith("-train") else self.output
        verb = "has" if len(names) == 1 else "have"
        return f"{some(names)} {verb} changed since {shown(output)} was made"


class Ledger:
    """Finds stale outputs by their records. It reads each file once, so use it for one pass."""

    def __init__(self) -> None:
        self._records: dict[Path, Record | None] = {}
        self._digests: dict[tuple[Path, Kind], str] = {}

    def record_of(self, output: Path) -> Record | None:
        """Return an output's record, unless the output has been edited since. It may be gone."""
        output = Path(os.path.abspath(output))
        if output not in self._records:
            record = read_record(output)
            checksum = record.checksum if record and output.is_file() else ""
            if checksum and checksum != file_digests.of_file(output):  # it has been edited
                record = None
            self._records[output] = record
        return self._records[output]

    def settings_of(self, path: Path) -> dict[str, Any]:
        """Return the settings that a file was made with. A subset has those of its archives."""
        record = self.record_of(path)
        if not record and _is_lasting_file(path) and (archive := digests.first_archive(path)):
            record = self.record_of(archive.parent / "feats.scp")
        return dict(record.settings) if record else {}

    def digest(self, source: Source) -> str:
        key = Path(os.path.abspath(source.path)), source.kind
        if key not in self._digests:
            self._digests[key] = self._take_digest(*key)
        return self._digests[key]

    def with_digests(self, sources: Iterable[Source]) -> list[Source]:
        return [replace(source, digest=self.digest(source)) for source in sources]

    def stale(self, sources: Iterable[Source]) -> list[Stale]:
        """List what is stale among these and all that they were made from, earliest stage first."""
        seen: set[Path] = set()
        found = [stale for source in sources for stale in self._follow(source, seen)]
        return sorted(found, key=lambda stale: stale.record.stage or 0)

    def require_fresh(self, sources: Iterable[Source]) -> None:
        refuse_stale(self.stale(sources))

    def _follow(self, source: Source, seen: set[Path]) -> Iterator[Stale]:
        path = Path(os.path.abspath(source.path))
        # A model outlives its data. Only its own recipe expects it to be of today's.
        is_model = source.kind in ("weights", "training")
        if is_model and (current_stage() is None or not path.is_relative_to(Path.cwd())):
            return
        if path in seen or not (record := self.record_of(path)):
            return
        seen.add(path)
        for earlier in record.sources:
            yield from self._follow(earlier, seen)
        changed = [s for s in record.sources if digests.differ(s.digest, self.digest(s))]
        if changed:
            yield Stale(path, record, changed)

    def _take_digest(self, path: Path, kind: Kind) -> str:
        if kind == "corpus":
            return folder_digests.of_corpus(path)
        if kind == "model":
            return folder_digests.of_model(path)
        if not _is_lasting_file(path):
            return "absent" if kind == "table" and os.path.isdir(path.parent) else ""
        if kind == "scp":
            return digests.of_scp(path)
        if kind == "config":
            return digests.of_config(path)
        record = self.record_of(path)
        if kind == "training":
            return record.digest if record else UNRECORDED
        if kind == "data.json":
            return (record and record.digest) or digests.of_data_json(path)
        return (record and record.checksum) or file_digests.of_file(path)


def refuse_stale(found: Sequence[Stale]) -> None:
    for stale in found:
        if not stale.is_binding:
            logger.warning("%s. %s", stale, how_to_remake(stale.output, stale.record))
    if first := next((stale for stale in found if stale.is_binding), None):
        refuse(str(first), how_to_remake(first.output, first.record))


def record_output(
    output: Path, command: str, sources: Sequence[Source], settings: Mapping[str, Any]
) -> None:
    """Write an output's record. `sources` have their digests from before they were read."""
    digest = digests.of_data_json(output) if command == "data2json" else ""
    write_for_bytes(output, Record(command, current_stage(), sources, settings, digest))


def write_for_bytes(output: Path, record: Record) -> None:
    write_record(output, replace(record, checksum=file_digests.of_output(output)))


def _is_lasting_file(path: Path) -> bool:
    """Whether it is a readable file, and no pipe or descriptor, which differ for each command."""
    return os.path.isfile(path) and not is_stream(path) and os.access(path, os.R_OK)
