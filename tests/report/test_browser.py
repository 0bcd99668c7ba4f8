"""A report as a real browser sees it."""

import json
import os
import re
import shutil
import subprocess

import pytest
import tiny

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
NAME = "<b>=1+1"

CONFIG = f"""
from emergence_jax.config.source import extend

def get_config(size):
    cases = {{"{NAME}": {{}}, "$x^$": {{"data_seed": 5}}}}
    return extend("two_hop", "smoke").to_dict() | {{"cases": cases}}
"""
INSPECT = """<script>addEventListener("load", () => { document.body.textContent = JSON.stringify({
  widths: [...document.images].map(image => image.naturalWidth),
  captions: [...document.querySelectorAll("img + figcaption")].map(c => c.textContent.length),
  links: [...document.querySelectorAll("[src], [href]")].map(e => (e.src || e.href).slice(0, 5)),
  bold: document.querySelectorAll("b").length,
  named: document.body.innerText.includes("\\x3cb\\x3e=1+1"),
  overflows: document.documentElement.scrollWidth > innerWidth,
}); });</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_report_shows_its_figures_without_a_network_and_keeps_text_as_text(tmp_path):
    (tmp_path / "odd.py").write_text(CONFIG)
    run = tiny.trained(tmp_path / "run", config=tmp_path / "odd.py")
    page = tmp_path / "alone.html"  # Away from the figures' files.
    page.write_text((run.path / "report.html").read_text("utf-8") + INSPECT, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [CHROMIUM, *flags.split(), offline, f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=300)
    seen = json.loads(re.search(r"<body>(.*)</body>", dom.stdout)[1])
    assert len(seen["widths"]) == len(seen["captions"]) > 0
    assert min(seen["widths"]) > 400
    assert min(seen["captions"]) > 20
    assert set(seen["links"]) == {"data:"}
    assert (seen["bold"], seen["named"], seen["overflows"]) == (0, True, False)
