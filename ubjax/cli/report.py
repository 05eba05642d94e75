"""`ubjax report`: a saved result as an HTML page."""

import functools
import pathlib
from typing import Annotated

from typer import Argument, Option, echo

import ubjax as ub


def write_report(
    path: Annotated[pathlib.Path, Argument(metavar="DIR", exists=True, help="Or a .nc file.")],
    parts: Annotated[
        bool, Option("--parts", help="Also write PNG, SVG, PDF, Markdown and LaTeX to parts/.")
    ] = False,
) -> None:
    """Write a result's report: one HTML page that needs no other file."""
    from ubjax.analysis.report import build_sections, write_page, write_parts
    from ubjax.cli.running import REPORT, RESULT
    from ubjax.storage.outputs import write_outputs

    result_path = path / RESULT if path.is_dir() else path
    page_stem = (path / REPORT if path.is_dir() else path).with_suffix("")
    result = ub.load(result_path)
    sections = build_sections(result)

    def write_html(stem: pathlib.Path) -> None:
        write_page(result, sections, f"{stem}.html", title=path.resolve().name)

    written = [f"{write_outputs(page_stem, write_html, source=result_path)}.html"]
    if parts:
        write_files = functools.partial(write_parts, sections)
        directory = write_outputs(page_stem.with_name("parts"), write_files, source=result_path)
        written.append(str(directory))
    echo(f"Wrote {' and '.join(written)}")
