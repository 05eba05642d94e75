"""Writing NetCDF-4 so that HDF5 never sees a failed write, after which it crashes the process.

Serialising to memory would do that too, but double the memory that a large result needs.
"""

import io
import pathlib
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

_MAX_METADATA_BYTES = 2**25  # HDF5's limit on a metadata cache entry. A larger write is array data.


def write_netcdf(dataset: "xr.Dataset", path: pathlib.Path) -> None:
    """Raises OSError if a write fails, and the file is then incomplete."""

    def write() -> None:
        with _DeferredErrorFile(path) as file:
            dataset.to_netcdf(file, engine="h5netcdf")
        if file.error:
            raise file.error

    # Only the main thread gets KeyboardInterrupt, which would also make a write fail.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(write).result()


class _DeferredErrorFile(io.FileIO):
    """Records the first OSError. Later writes go to memory, as HDF5 reads its metadata back."""

    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []  # offsets and contents

    def write(self, data: Any) -> int:
        remaining = view = memoryview(data).cast("B")
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        if 0 < len(remaining) <= _MAX_METADATA_BYTES:
            self._unwritten.append((self.tell(), bytes(remaining)))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        start = self.tell()
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for offset, contents in self._unwritten:
            first = max(offset, start)
            last = min(offset + len(contents), start + len(view))
            if first < last:
                view[first - start : last - start] = contents[first - offset : last - offset]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return self.tell()
