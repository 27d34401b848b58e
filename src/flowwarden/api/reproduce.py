"""Running a paper's experiments."""

from importlib import import_module
from pathlib import Path

from flowwarden.classify.papers.study import Study, StudyResult, log
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output

# Each experiment's module, and the names by which it may be asked for.
PAPERS = {
    "stacked_rbm": ("a", "rbm"),
    "deepiot": ("b", "dbn"),
    "mfo_relm": ("c", "mayfly-elm"),
    "online_mqtt": ("d", "online-elm"),
    "autoencoder_nb": ("e", "autoencoder-nb"),
    "active_learning": ("queries",),
}


def reproduce(
    paper: str, data: PathLike, full: bool = False, seed: int = 0, report: PathLike | None = None
) -> list[StudyResult]:
    """Run a paper's experiments. Each result has a `title`, a `note` and a Polars `table`.

    Args:
        paper: A letter from `a` to `e`, the name of its detector, or `queries`.
        data: A folder that holds, at any depth, the files that docs/papers.md names.
        full: Run every repeat and the whole grid, which takes minutes.
        seed: The same seed and rows give the same result.
        report: An HTML file to write.
    """
    module = next((m for m, names in PAPERS.items() if paper.lower().strip("() ") in names), None)
    if module is None:
        choices = ", ".join(" or ".join(names) for names in PAPERS.values())
        raise InputError(f"no paper is called {paper!r}; choose from {choices}")
    folder = Path(data).expanduser()
    if not folder.is_dir():
        raise InputError(f"{data}: is not a folder; name the one that holds the data sets")
    if report is not None:
        check_output(report)
    experiment = import_module(f"flowwarden.classify.papers.{module}")
    form = f"{'Full' if full else 'Quick'} form, seed {seed}"
    log.info("%s. %s.", experiment.TITLE, form)
    findings = list(experiment.run(Study(folder, full, seed)))
    if report is not None:
        from flowwarden.classify.papers.study_page import page  # Matplotlib is slow to import

        page(experiment.TITLE, form, findings).save(report)
    return findings
