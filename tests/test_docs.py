import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_examples_run(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\(([\w./-]+)", text):
        assert (page.parent / target).exists()
    # Blocks marked `py` need the reader's own files, and the subscriber has a test of its own.
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        if "zmq" not in example:
            subprocess.run([sys.executable, "-c", example], check=True, cwd=tmp_path)
