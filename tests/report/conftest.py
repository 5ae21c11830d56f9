import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from deepshrink import run_study, simulate_microbiome

TAG = "</script><img src=x onerror=window.broken=1>"
NAMES = [TAG, "=1+1", "50%_a", "<b>$x$</b>&amp;", "%{x}{{7*7}}", "k__Bacteria;" * 12 + "s__coli"]
QUICK = {"models": ["linear"], "n_folds": 3, "n_repeats": 1, "n_jobs": 1, "progress": False}


def hostile_study(task):
    """Its outcome, classes, samples and planted features all have names that could do harm."""
    data = simulate_microbiome(24, 30, effect=1.5, task=task)
    samples = [f"{NAMES[row % 3]}{row}" for row in range(len(data.counts))]
    X = data.counts.rename(columns=dict(zip(data.planted, NAMES, strict=True))).set_axis(samples)
    y = data.outcome.set_axis(samples).rename(f"outcome {TAG}")
    if task != "regression":
        y = y.map(dict(zip(sorted(set(y)), NAMES, strict=False)))
    if task == "binary":  # with the sections that only covariates and sites bring
        rows = np.arange(len(X))
        sites = [f"{NAMES[site]} site" for site in rows // 2 % 4]
        covariates = pd.DataFrame({"=age": rows % 7, f"{TAG} batch": rows % 2}, index=samples)
        split = "leave-one-group-out"
        return run_study(X, y, sites, covariates=covariates, split=split, **QUICK)
    return run_study(X, y, data.subjects.to_numpy(), **QUICK)


@pytest.fixture(scope="session")
def studies():
    return {task: hostile_study(task) for task in ("binary", "multiclass", "regression")}


@pytest.fixture(scope="session")
def names():
    return NAMES


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    # 3-D needs WebGL in software where there is no graphics card. No name can be looked up.
    flags = [
        "--enable-unsafe-swiftshader",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page from a file. Any console error or request fails the test."""
    context = browser.new_context(offline=True)
    seen = SimpleNamespace(errors=[], requests=[])

    def visit(html, width=1100):
        path = tmp_path / "report.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda line: line.type == "error" and seen.errors.append(line.text))
        page.on("pageerror", lambda error: seen.errors.append(str(error)))
        page.on("request", lambda request: seen.requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body.drawn", timeout=120_000)
        seen.requests.remove(path.as_uri())
        return page

    yield visit
    context.close()
    assert seen.errors == []
    assert [url for url in seen.requests if not url.startswith(("data:", "blob:"))] == []
