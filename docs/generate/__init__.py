"""The pages of the reference that come from the code. `make docs` writes them."""

from pathlib import Path

from docs.generate import api, commands, evidence, fields, templates

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- `make docs` writes this page. Edit the code or docs/generate. -->\n"
PAGES = {
    "api.md": api.page,
    "commands.md": commands.page,
    "evidence.md": evidence.page,
    "fields.md": fields.page,
    "limits.md": templates.limits,
    "site-file.md": templates.site_file,
}


def text_of(name: str) -> str:
    return NOTICE + PAGES[name]()
