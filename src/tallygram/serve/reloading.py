"""Keeping served models in step with their files."""

import gc
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from tallygram.io.atomic import PathLike
from tallygram.io.snapshot import FileStamp, file_stamp
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note
from tallygram.serve.answers import ServedModel, kind_of

_POLL_SECONDS = 0.5


class ModelFiles:
    """Loads files into `models`, and each of them again once it has been replaced."""

    def __init__(
        self, paths: Mapping[str, PathLike], load: Callable[[PathLike], ServedModel]
    ) -> None:
        self._paths, self._load = paths, load
        self._tried = {name: _stamp(path) for name, path in paths.items()}
        self._last_seen = dict(self._tried)
        self.models = {name: load(path) for name, path in paths.items()}

    def poll(self) -> None:
        """Reload each changed file that has been at rest since the last poll."""
        for name, path in self._paths.items():
            stamp = _stamp(path)
            if stamp == self._last_seen[name] and stamp != self._tried[name]:
                self._tried[name] = stamp
                self._reload(name, path, stamp)
            self._last_seen[name] = stamp

    def _reload(self, name: str, path: PathLike, stamp: FileStamp | None) -> None:
        try:
            model = self._load(path)
            if (kind := kind_of(model)) != kind_of(self.models[name]):
                raise InputError(f"{path} now holds a {kind}. Restart the server to serve that.")
        except Exception as error:  # No file may stop the server, or its watch on the others.
            note(f"Still serving the old {name}: {str(error) or type(error).__name__}")
            return
        if _stamp(path) == stamp:  # Else it was written meanwhile, and gets another try.
            self.models[name] = model  # Open requests keep the model that they started with.
            gc.collect()  # Frees the old model now, and with it any copy of its file.
            inform(f"Serving the new {name}, from {path}.")

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Poll on a thread, so that requests are answered while a model loads."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.poll()

        threading.Thread(target=watch, name="tallygram-reload", daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def _stamp(path: PathLike) -> FileStamp | None:
    try:
        return file_stamp(path)
    except OSError:
        return None
