"""Checksums of a downloaded corpus: of its archive, or of the files in it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError
from asrkit.files import digest_of

_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64, "content": 64}


@dataclass(frozen=True)
class Checksum:
    kind: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "Checksum":
        kind, _, digest = text.lower().partition(":")
        if not (re.fullmatch("[0-9a-f]+", digest) and len(digest) == _DIGITS.get(kind)):
            cure = f"Write KIND:DIGITS, with all its digits and a kind of {', '.join(_DIGITS)}."
            raise UserError(f"'{text}' is not a checksum", cure=cure)
        return cls(kind, digest)

    def verify_archive(self, archive: Path) -> None:
        if self.kind != "content":
            self._require(digest_of(archive, self.kind))

    def verify_content(self, directory: Path) -> None:
        """Check the SHA-256 of what `sha256sum` prints for all the files, sorted by name."""
        if self.kind == "content":
            paths = (path for path in directory.rglob("*") if path.is_file())
            files = sorted((os.fsencode(path.relative_to(directory)), path) for path in paths)
            lines = (b"%s  ./%s\n" % (digest_of(path).encode(), name) for name, path in files)
            self._require(hashlib.sha256(b"".join(lines)).hexdigest())

    def _require(self, found: str) -> None:
        if found != self.digest:
            raise UserError(f"its checksum is {self.kind}:{found}, not {self.kind}:{self.digest}")
