"""The manual's examples run, and its links, paths and generated pages are current."""

import inspect
import re
import runpy

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pandas as pd
import pytest

import ubjax as ub
from tests.cli.commands import run_command
from tests.paths import ROOT
from ubjax.cli import default_learners
from ubjax.offline import candidates

README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
INTRODUCTORY_PAGES = (README, DOCS / "learn/getting-started.md")
REPOSITORY_PATH = re.compile(
    r"(?<![\w/.-])(?:\.ci|docs|experiments|notebooks|tests|ubjax)/[\w/.-]*"
)


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def list_links(page):
    """The target file and the anchor of each relative link."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in links]


def list_anchors(page):
    titles = re.findall("(?m)^#+ (.*)", page.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.fixture(scope="module")
def reference_script():
    return runpy.run_path(DOCS / "make_reference.py")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, id=page.stem, marks=() if page in INTRODUCTORY_PAGES else pytest.mark.slow
        )
        for page in PAGES
        if find_code_blocks(page, "python")
    ],
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(candidates, "UniversalMixture", ub.Uniform)  # to compile less
    source = "\n".join(find_code_blocks(page, "python"))
    exec(compile(source, page.name, "exec"), {"__name__": "__main__"})
    plt.close("all")


@pytest.fixture(scope="module")
def notebook_client():
    """One kernel for all notebooks, as its imports take about as long as a notebook."""
    client = nbclient.NotebookClient(nbformat.v4.new_notebook(), timeout=120)
    with client.setup_kernel():
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_in_a_kernel(notebook_client, path, tmp_path):
    notebook = notebook_client.nb = nbformat.read(path, as_version=4)
    reset_source = f"%reset -f\n%cd -q {tmp_path}"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(reset_source))
    for index, cell in enumerate(notebook.cells):
        notebook_client.execute_cell(cell, index)
    assert any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.slow
@pytest.mark.parametrize("page_name", ["comparing", "experiments", "your-data", "logs", "training"])
def test_shell_examples_run(page_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = DOCS / f"use/{page_name}.md"
    (tmp_path / "experiment.toml").write_text("".join(find_code_blocks(page, "toml")))
    (tmp_path / "table.csv").write_text("label\n" + "a\nb\n" * 10)
    (tmp_path / "clicks.csv").write_text("item,click,p\n" + "a,1,0.5\nb,0,0.5\n" * 10)
    monkeypatch.setattr(default_learners, "UniversalMixture", ub.ThompsonBeta)  # to compile less
    monkeypatch.setattr(candidates, "UniversalMixture", ub.Uniform)
    for line in "".join(find_code_blocks(page, "sh")).splitlines():
        if not line.startswith("python experiments/"):
            run_command(line.removeprefix("ubjax "))


def test_reference_is_up_to_date(reference_script):
    assert reference_script["PAGE"].read_text("utf-8") == reference_script["render_page"]()


def test_reference_covers_every_public_name_and_member(reference_script):
    text = reference_script["PAGE"].read_text("utf-8")
    sections = dict(re.findall(r"(?s)## `([\w.]+)`\n(.*?)(?=\n## |\Z)", text))
    namespaces = reference_script["list_namespaces"]()
    assert {"ubjax.gym", "ubjax.validation", "ubjax.envs.laws"} <= namespaces.keys()
    documented_members = set(re.findall(r"(?m)^  - `(\w+)\.(\w+)", text))
    for path, module in namespaces.items():
        for name, value in reference_script["list_exports"](module).items():
            assert f"{path}.{name}" in sections or re.search(rf"(?m)^- `{name}\b", sections[path])
            for member_name in list_methods_and_properties(value) if inspect.isclass(value) else ():
                owners = {(base.__name__, member_name) for base in value.__mro__}
                assert owners & documented_members, f"{path}.{name}.{member_name}"


def list_methods_and_properties(cls):
    """Found from the source file of each attribute, independently of the reference's script."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        for attribute in ("fget", "func", "__func__"):
            member = getattr(member, attribute, member)
        is_field = name in getattr(cls, "__dataclass_fields__", ())
        if name.startswith("_") or is_field or not inspect.isfunction(member):
            continue
        if inspect.unwrap(member).__module__.startswith("ubjax"):
            yield name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for target, anchor in list_links(page):
        assert target.exists()
        assert not anchor or anchor in list_anchors(target), target


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda page: page.stem)
def test_repository_paths_exist(page):
    paths = REPOSITORY_PATH.findall(page.read_text("utf-8"))
    assert [path for path in paths if not (ROOT / path.rstrip(".")).exists()] == []


@pytest.mark.parametrize("page_name", ["universal-learning", "model-selection"])
def test_paper_tables_name_existing_tests(page_name):
    text = (DOCS / f"learn/{page_name}.md").read_text("utf-8")
    references = re.findall(r"\[`(test_\w+)`\]\(\.\./\.\./(tests/[\w/.]+)\)", text)
    assert len(references) == text.count("`test_") > 5
    for test_name, path in references:
        assert f"def {test_name}(" in (ROOT / path).read_text("utf-8"), (path, test_name)


def test_every_page_and_data_file_is_linked():
    assert set(DOCS.rglob("*.md")) <= {target for target, _ in list_links(README)}
    benchmark_links = list_links(DOCS / "reference/benchmarks.md")
    assert set(DOCS.glob("data/*")) <= {target for target, _ in benchmark_links}


def test_readme_shows_the_best_and_the_worst_speedup():
    text = README.read_text("utf-8")
    speedups = dict(re.findall(r"\*\*(Best|Worst)\*\*.*\| ([\d.]+)x", text))
    families = pd.read_csv(DOCS / "data/speed-families.csv", index_col="Case")
    families = families.drop("UniversalMixture, beside LinUCB")  # It has no baseline.
    sizes = pd.read_csv(DOCS / "data/speed-sizes.csv")
    ratios = [
        column.str.rstrip("x").astype(float) for column in (families.Ratio, sizes["Speed-up"])
    ]
    assert float(speedups["Best"]) == round(ratios[0][families.Numba.notna()].max(), 1)
    assert float(speedups["Worst"]) == min(map(min, ratios))


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = (block for block in find_code_blocks(README, "sh") if "pytest" in block)
    assert command.strip() in (ROOT / ".ci/run").read_text()
