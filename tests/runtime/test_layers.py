"""Imports point down the layers of docs/architecture.md."""

import ast
from pathlib import Path

import pqsvm

PACKAGE = Path(pqsvm.__file__).parent
LAYERS = [
    ("__main__", "cli"),
    ("report", "plot", "precompile"),
    ("study",),
    ("storage", "onnx"),
    ("tables", "model_selection"),
    ("estimators", "svm"),
    ("training",),
    ("model",),
    ("solvers",),
    ("kernels",),
    ("metrics", "datasets", "errors"),
    ("runtime",),
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
DEPTH["__version__"] = len(LAYERS)


def parts_imported(source):
    """The parts of the package that some source imports, even inside a function."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "Imports are absolute."
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith("pqsvm."):
                    yield pqsvm._HOMES.get(name.split(".")[1], name).split(".")[1]


def test_every_form_of_import_is_seen():
    source = (
        "import numpy, pqsvm.cli.app\n"
        "from pqsvm import SVC, metrics\n"
        "def later():\n"
        "    from pqsvm.model.codes import entries_of\n"
    )
    assert list(parts_imported(source)) == ["cli", "svm", "metrics", "model"]


def test_imports_point_down():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {part}"
        for file in sorted(PACKAGE.rglob("*.py"))
        if file != PACKAGE / "__init__.py"
        for part in parts_imported(file.read_text(encoding="utf-8"))
        if DEPTH[part] < DEPTH[file.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert upward == []
