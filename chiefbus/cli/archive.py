"""An operator's commands that copy a household's conversations to a file and back."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chiefbus.cli.common import Config, fail, group, load_settings, operate, printable

if TYPE_CHECKING:
    from bus.bus import Bus
    from schemas.archive import EndLine

File = Annotated[Path, typer.Argument(metavar="FILE", readable=False)]

app = group()


@app.command()
def export(path: File, config: Config = None) -> None:
    """Write all but the private conversations to a JSON Lines file."""
    from chiefbus.operations.archive import write_export

    async def write(bus: "Bus") -> "EndLine":
        _stop_as_on_ctrl_c()
        with _failing_on(path), _progress("Exporting") as progress:
            return await write_export(bus.link, path, progress)

    print(f"Exported {operate(config, write)} to {printable(str(path))}.")


@app.command("import")
def import_(path: File, config: Config = None) -> None:
    """Add what an export holds. Nothing stored is overwritten."""
    from bus.errors import BusError
    from chiefbus.operations.archive import Reader, import_lines

    conflicts = []

    def on_conflict(conflict: str) -> None:
        conflicts.append(conflict)
        print(f"Not imported: {conflict}", file=sys.stderr)

    async def add(bus: "Bus") -> "EndLine":
        _stop_as_on_ctrl_c()
        try:
            with _failing_on(path), _progress("Importing") as progress:
                return await import_lines(bus.link, reader.lines(progress), on_conflict)
        except BusError as error:
            raise BusError(f"{error}\nWhat was imported so far is kept. Run the import again to finish.") from None

    limits = load_settings(config).limits
    with contextlib.ExitStack() as stack:
        with _failing_on(path, "Nothing was imported."), _progress("Checking") as progress:
            reader = Reader(stack.enter_context(path.open("rb")), limits)
            reader.check(progress)
        print(f"Added {operate(config, add)}.", flush=True)
    if conflicts:
        fail(
            f"Conflicts: {len(conflicts)}, named above. What was stored is unchanged. To take the file's version, "
            "delete the stored conversation and import again; to keep both, import into another household."
        )


def _stop_as_on_ctrl_c() -> None:
    """So that SIGTERM too removes a draft, and stops a Redis that was started for this command."""
    import asyncio

    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)


@contextlib.contextmanager
def _failing_on(path: Path, consequence: str | None = None) -> Iterator[None]:
    from chiefbus.operations.archive import ArchiveError

    try:
        yield
    except (ArchiveError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        fail(f"{path}: {cause}" + (f". {consequence}" if consequence else ""))


@contextlib.contextmanager
def _progress(doing: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda share: bar.update(task, completed=share)
