"""MkDocs hooks that add to the site the files outside docs/ to which the manual links.

Links are written as paths in the repository, so that the pages read well there too. Here the README
and its like become pages, and each source file becomes a page that shows it. A link to a file that
does not exist is left as it is, for the strict build to refuse.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
TOP_PAGES = {
    "README.md": "overview.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
LINKED_PATH = re.compile(r"(?<=\]\()[^)#:]+(?=[)#])")

path_of_page: dict[str, str] = {}


def followed(link: str, path: str) -> str:
    """The path in the repository to which a link in the file at `path` leads."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), link))


def place_in_site(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return TOP_PAGES.get(path, f"source/{path}.md")


def as_markdown(path: str) -> str:
    text = (ROOT / path).read_text(encoding="utf-8")
    extension = path.rpartition(".")[2]
    return text if extension == "md" else f"# {path}\n\n````{extension}\n{text}````\n"


def on_files(files: Files, config: object) -> None:
    pages = [f"docs/{file.src_uri}" for file in files.documentation_pages()]
    linked = {
        followed(link, path)
        for path in [*pages, *TOP_PAGES]
        for link in LINKED_PATH.findall(as_markdown(path))
    }
    for path in sorted({*linked, *TOP_PAGES}):
        if not path.startswith(("docs/", "../")) and (ROOT / path).is_file():
            path_of_page[place_in_site(path)] = path
            files.append(File.generated(config, place_in_site(path), content=as_markdown(path)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    place = page.file.src_uri
    path = path_of_page.get(place, f"docs/{place}")
    if not path.endswith(".md"):
        page.meta["search"] = {"exclude": True}
        return markdown

    def relink(link: re.Match[str]) -> str:
        target = followed(link[0], path)
        if not (ROOT / target).is_file():
            return link[0]
        return posixpath.relpath(place_in_site(target), posixpath.dirname(place) or ".")

    return LINKED_PATH.sub(relink, markdown)
