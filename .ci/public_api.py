#!/usr/bin/env python3
"""Holds the `deltaic` crate to crates/deltaic/public-api.txt, or with --write rewrites that file.

It reads rustdoc's HTML, the only output of a stable compiler that includes re-exported items.
"""

import difflib
import html
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
LISTING = ROOT / "crates/deltaic/public-api.txt"
DOCS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "doc/deltaic"

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
# The one trait whose members callers depend on.
OUTPUT = re.compile(r"type (Output|Item) =")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*tooltip.*?</a>", "", markup, flags=re.DOTALL)
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</?div[^>]*>", " ", markup)))
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")")


def lines_of(page: str) -> Iterator[str]:
    page = page.split('id="blanket-implementations"')[0]
    own, _, automatic = page.partition('id="synthetic-implementations"')
    for declaration in DECLARATION.findall(own):
        yield from filter(None, map(plain, declaration.splitlines()))
    for line in (plain(markup) for _, markup in HEADER.findall(own)):
        if line.startswith("pub ") or re.match("impl.* for ", line) or OUTPUT.match(line):
            yield line
    for line in (plain(markup) for _, markup in HEADER.findall(automatic)):
        if re.match(r"impl\S* !(Send|Sync) ", line):
            yield line


def listing() -> str:
    command = ["cargo", "doc", "--quiet", "--package", "deltaic", "--no-deps"]
    subprocess.run(command, cwd=ROOT, check=True, env=os.environ | {"RUSTDOCFLAGS": "-Dwarnings"})
    reexports = re.findall(r"<code>(pub use .*?)</code>", (DOCS / "index.html").read_text())
    sections = ["\n".join(map(plain, reexports))]
    for link in re.findall(r'<li><a href="([^"#]+)">', (DOCS / "all.html").read_text()):
        name = "deltaic::" + re.sub(r"\w+\.(\w+)\.html", r"\1", link).replace("/", "::")
        lines = (line for line in lines_of((DOCS / link).read_text()) if "Structural" not in line)
        sections.append("\n    ".join([name, *lines]))
    return "\n\n".join([sections[0], *sorted(sections[1:])]) + "\n"


def main() -> int:
    found = listing()
    if sys.argv[1:] == ["--write"]:
        LISTING.write_text(found)
    listed = LISTING.read_text().splitlines()
    changes = list(difflib.unified_diff(listed, found.splitlines(), "listed", "found", lineterm=""))
    if changes:
        print(*changes, "The API may only grow. If it has, run this with --write.", sep="\n")
    return bool(changes)


if __name__ == "__main__":
    sys.exit(main())
