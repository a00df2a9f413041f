import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from helpers import COMPLAINTS, run_cli
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)
CLAUSE = "vulnerability wins even when another issue is larger"


@pytest.fixture
def run_in_jupyterlab(tmp_path, monkeypatch):
    """Yield a function that opens a one-cell notebook in JupyterLab and executes it."""
    for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
    ]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options]) as server, sync_playwright() as playwright:
        try:
            deadline = time.monotonic() + 60
            while not list(tmp_path.glob("jupyter/jpserver-*.html")):
                assert time.monotonic() < deadline and server.poll() is None
                time.sleep(0.1)
            info = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1400, "height": 1500})
            page.set_default_timeout(60_000)

            def run_cell(source):
                notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
                notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
                nbformat.write(notebook, "try.ipynb")
                page.goto(f"{info['url']}lab/tree/try.ipynb?token={info['token']}")
                expect(page.get_by_text("(ipykernel) | Idle")).to_be_visible()  # executing earlier opens a dialog
                page.wait_for_timeout(1000)
                page.locator(".jp-Cell .cm-content").first.click()
                page.keyboard.press("Control+Enter")
                return page

            yield run_cell
        finally:
            server.terminate()


def test_explorer_edits_runs_and_exports_in_jupyterlab(run_in_jupyterlab):
    shutil.copytree(COMPLAINTS, "example")
    page = run_in_jupyterlab('import promptreg as pr\npr.explore("example/prompts/v3.0.0.md", "example/suite.yaml")')
    editor = page.locator(".promptreg-text textarea")
    editor.fill(editor.input_value().replace(CLAUSE, "say so"))
    assert editor.bounding_box()["height"] > 300
    expect(page.locator(".promptreg-changes del").first).to_contain_text("vulnerability wins")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator(".promptreg-summary")).to_contain_text("44 of 44")
    second_option = page.locator(".promptreg-cases option", has_text="broke").nth(1).inner_text()
    page.locator(".promptreg-cases select").select_option(index=1)
    expect(page.locator(".promptreg-case")).to_contain_text(f"{second_option.split('·')[1].split()[0]}: 5/5")
    expect(page.locator(".promptreg-case")).to_contain_text("vulnerability")

    page.get_by_role("button", name="Run the whole gate").click()
    expect(page.locator(".promptreg-verdict")).to_contain_text("BLOCK")
    page.get_by_role("button", name="Export verdict").click()
    expect(page.locator(".promptreg-message")).to_contain_text("verdict.json")
    result = run_cli("verify", "output/verdict.json")
    assert result.returncode == 1 and "BLOCK" in result.stdout
    assert CLAUSE not in Path("output/prompt.md").read_text()


def test_output_markup_is_escaped_in_jupyterlab(run_in_jupyterlab):
    markup = "<script>document.title = 1</script><img src=x> $x$ `a` | @name"
    page = run_in_jupyterlab(
        f"import promptreg as pr\nsuite = pr.Suite([{{'input': {markup!r}, 'expected': 'ok'}}])\n"
        "pr.gate(lambda text: 'ok', lambda text: text, suite)"
    )
    output = page.locator(".promptreg .output").last
    expect(output).to_contain_text(markup)
    page.wait_for_timeout(1500)  # MathJax loads late
    expect(output).to_contain_text(markup)
    assert page.locator(".promptreg img, .promptreg script, .promptreg mjx-container").count() == 0
