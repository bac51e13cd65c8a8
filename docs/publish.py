"""MkDocs hooks: a file that a page links to outside docs/ joins the site, under source/."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).parents[1]
_UPWARD_LINK = re.compile(r"(?<=\]\()\.\./[^)#\s]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for page in files.documentation_pages():
        for link in _UPWARD_LINK.findall(page.content_string):
            path = _resolve_external_link(page, link)
            if (
                path
                and (_ROOT / path).is_file()
                and _get_published_path(path) not in files.src_uris
            ):
                copy = File.generated(
                    config, _get_published_path(path), content=(_ROOT / path).read_bytes()
                )
                copy.inclusion = InclusionLevel.NOT_IN_NAV
                files.append(copy)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def rewrite_link(link: re.Match) -> str:
        path = _resolve_external_link(page.file, link[0])
        directory = posixpath.dirname(page.file.src_uri)
        return posixpath.relpath(_get_published_path(path), directory or ".") if path else link[0]

    return _UPWARD_LINK.sub(rewrite_link, markdown)


def _resolve_external_link(page: File, link: str) -> str | None:
    """The link's path from the repository's root, unless it stays in docs/."""
    path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page.src_uri), link))
    return None if path.startswith("docs/") else path


def _get_published_path(path: str) -> str:
    # As plain text, which a browser shows where it would otherwise download.
    return f"source/{path}.txt"
