"""The pages of the reference that come from the code. `make docs` writes them."""

from pathlib import Path

from docs.generate import api, evidence, fields

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- `make docs` writes this page. Edit the code or docs/generate. -->\n"
PAGES = {
    "api.md": api.page,
    "evidence.md": evidence.page,
    "fields.md": fields.page,
}


def text_of(name: str) -> str:
    return NOTICE + PAGES[name]()
