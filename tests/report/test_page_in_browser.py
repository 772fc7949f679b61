import shutil

import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from pqsvm import datasets
from pqsvm.cli.app import app

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<script>document.title='x'</script>$\\bad$\x07"


@pytest.mark.skipif(BROWSER is None, reason="chromium is not on PATH")
@pytest.mark.parametrize("command", ["evaluate", "compare --baselines none --scale none"])
def test_the_page_stands_alone_and_shows_markup_as_text(tmp_path, command):
    table, report = tmp_path / "iris.csv", tmp_path / "report.html"
    text = datasets.path("iris").read_text()
    table.write_text(text.replace("Iris-setosa", MARKUP).replace("petal_width", "<img src=x>"))
    options = f"{command} --target class --kernel linear --cv 3".split()
    result = CliRunner().invoke(app, [*options, str(table), "--report", str(report)])
    assert result.exit_code == 0, result.stderr

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.title() == "Predicting class in iris.csv"
        assert MARKUP[:-1] in page.inner_text("body")
        assert "tested on 150 rows of iris.csv" in page.inner_text("h1 + p")
        assert "3-fold cross-validation" in page.inner_text("#method")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
