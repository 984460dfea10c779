"""The options of one invocation."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from files import is_mounted


@dataclass(frozen=True)
class Bench:
    build: Path
    work: Path
    engines: Path | None
    scale: float
    runs: int
    only_us: bool
    tenfold: bool
    row: str

    @property
    def shufflefs(self) -> Path:
        return self.build / "shufflefs"

    @property
    def gen(self) -> Path:
        return self.build / "gen"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for one trial. Mounts go on its `mnt`."""
        folder = Path(tempfile.mkdtemp(prefix="trial-", dir=self.work))
        try:
            yield folder
        finally:
            if not is_mounted(folder / "mnt"):
                rmtree(folder)
