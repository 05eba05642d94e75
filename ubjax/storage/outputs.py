"""A command's output files, written under a name that overwrites no other data."""

import hashlib
import itertools
import pathlib
from collections.abc import Callable

from ubjax.storage import archive


def write_outputs(
    stem: pathlib.Path, write: Callable[[pathlib.Path], None], *, source: pathlib.Path | None = None
) -> pathlib.Path:
    """Writes a group of files under the first free name of stem, stem-2, stem-3, and so on.

    A name is free if each of its files is absent or already has the new contents. Concurrent calls
    never take the same name for different contents.

    Args:
        stem: the preferred path, without a suffix.
        write: given a temporary stem, writes files at that path plus a suffix, or below it.
        source: a file beside `stem` from which the outputs are derived. Unedited outputs of that
            path may then be replaced too. A hidden file lists their checksums.

    Returns:
        The stem that was used.
    """
    manifest = source and stem.with_name(f".{source.name}.outputs")
    replaceable = set(manifest.read_text().split()) if manifest and manifest.exists() else set()
    with archive.create_staging_directory(stem) as staging:
        write(staging / stem.name)
        checksums = {path: _hash_file(path) for path in staging.rglob("*") if path.is_file()}
        for path in checksums:
            archive.sync_file(path)
        if manifest and not replaceable.issuperset(checksums.values()):
            with manifest.open("a") as file:
                file.write("\n".join(["", *checksums.values()]))

        for number in itertools.count(1):
            name = stem.name if number == 1 else f"{stem.name}-{number}"
            targets = {
                path: stem.parent / str(path.relative_to(staging)).replace(stem.name, name, 1)
                for path in checksums
            }
            if _claim_paths({targets[p]: replaceable | {checksums[p]} for p in checksums}):
                break
        for path, target in targets.items():
            path.replace(target)
    return stem.with_name(name)


def _hash_file(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _claim_paths(allowed_checksums: dict[pathlib.Path, set[str]]) -> bool:
    """Creates the absent files exclusively, or none if any path holds something else."""
    created = []
    try:
        for path, allowed in sorted(allowed_checksums.items()):
            if not (path.is_file() and _hash_file(path) in allowed):
                path.parent.mkdir(exist_ok=True)
                path.touch(exist_ok=False)
                created.append(path)
    except BaseException as error:
        for path in created:
            path.unlink()
        if isinstance(error, FileExistsError):
            return False
        raise
    return True
