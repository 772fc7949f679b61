"""The manual's examples run as written, and the reference leaves nothing out.

On each page, `python` blocks run in order in one namespace, and a `text` block straight after one
is what it prints. A `console` block is a `$ pqsvm` command and its output. In any output, `...`
stands for what is left out. `make docs` checks the links.
"""

import doctest
import inspect
import json
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from typer.testing import CliRunner

import pqsvm
from pqsvm.cli.app import app
from pqsvm.svm import ESTIMATORS

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

MODULES = ["pqsvm", *(f"pqsvm.{name}" for name in pqsvm._SUBMODULES if name != "svm")]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(import_module, MODULES)
    for name in module.__all__
    if getattr(module, name).__module__.startswith("pqsvm.")
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, source, shown in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(source, names)
            printed = capsys.readouterr().out
        else:
            command, shown = source.removeprefix("$ pqsvm ").split("\n", 1)
            result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed = result.stderr + result.stdout
        is_same = doctest.OutputChecker().check_output(shown, printed, LOOSELY)
        assert is_same or not shown, f"{source}\nprints:\n{printed}"


def described(public, section):
    """The names that have a type and a description in one section of a numpydoc docstring."""
    found = re.search(
        rf"^{section}\n-+\n(.*?)(?=^\w+\n---|\Z)", inspect.getdoc(public), re.M | re.S
    )
    return re.findall(r"^(\w+) : .+\n    \S", found[1], re.M) if found else []


def own_methods(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    return [m for name, m in methods if name[0] != "_" and m.__module__.startswith("pqsvm.")]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    public = PUBLIC[name]
    if inspect.isclass(public) and issubclass(public, Exception):
        assert public.__doc__
    elif inspect.isclass(public) and issubclass(public, tuple):
        assert described(public, "Attributes") == list(public._fields)
    else:
        for own in [public, *(own_methods(public) if inspect.isclass(public) else [])]:
            parameters = [name for name in inspect.signature(own).parameters if name != "self"]
            assert described(own, "Parameters") == parameters, own


@pytest.mark.parametrize("kind", [*ESTIMATORS, pqsvm.model_selection.GridSearchCV])
def test_the_described_attributes_are_those_of_a_fit(kind):
    X, y = pqsvm.datasets.load_thyroid(return_X_y=True, as_frame=True)
    if kind in ESTIMATORS:
        wanted = {"kernel": "linear", "nu": 0.2}
        model = kind(**{name: wanted[name] for name in wanted.keys() & kind().get_params()})
    else:
        model = kind(pqsvm.SVC(), {"C": [1]})
    fitted = [name for name in dir(model.fit(X, y)) if name[0] != "_" and name[-1] == "_"]
    assert sorted(described(kind, "Attributes")) == [n for n in fitted if hasattr(model, n)]


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_the_example_of_a_docstring_prints_what_is_shown(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^   ~(\S+)$", (ROOT / "docs/reference.rst").read_text("utf-8"), re.M)
    assert set(PUBLIC) - set(listed) == set()


def test_the_model_format_lists_every_entry(tmp_path):
    X, y = pqsvm.datasets.load_iris(return_X_y=True)
    scalers = StandardScaler(), MinMaxScaler()
    pqsvm.save(make_pipeline(*scalers, pqsvm.SVC(probability=True)).fit(X, y), tmp_path / "a")
    pqsvm.save(pqsvm.SVC(kernel="linear").fit(csr_array(X), y), tmp_path / "b")
    pqsvm.save(pqsvm.LinearSVC().fit(X, y).sparsify(), tmp_path / "c")
    CliRunner().invoke(app, ["fit", "iris", "--kernel", "linear", "-o", str(tmp_path / "d")])
    names = set()
    for file in "abcd":
        with np.load(tmp_path / file) as archive:
            description = json.loads(archive["description"].tobytes())
            names |= {re.sub(r"^step\d", "stepN", name) for name in archive}
        names |= {*description, *description["estimator"]}
    page = (ROOT / "docs/model-format.md").read_text(encoding="utf-8")
    assert {name for name in names if f"`{name}`" not in page} == set()
