"""What `--model` names: one site model at most, and any detectors from `train`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from flowwarden.api.load import load
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.io.progress import log
from flowwarden.learning.model_file import Model
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import CarriedDetector, carried_by, carrying
from flowwarden.network.classifiers.trained_detectors import caveat
from flowwarden.network.judge_options import LearningSchedule
from flowwarden.records import RowKind, SourceInfo
from flowwarden.tables.column_wording import listed

Models = PathLike | Model | Sequence[PathLike | Model] | None


def each_model(models: Any) -> list[Any]:
    if isinstance(models, list | tuple):
        return list(models)
    return [] if models is None else [models]


def model_files(models: Models) -> list[PathLike]:
    return [each for each in each_model(models) if not isinstance(each, Model)]


@dataclass
class JudgingModels:
    main: Any = None  # of a site, or of a table of readings
    detectors: list[CarriedDetector] = field(default_factory=list)

    def site_model(self) -> SiteModel:
        """The one to judge by, with the detectors in it."""
        return carrying(self.main or SiteModel.builtin(), self.detectors)

    def schedule(
        self, learn_for: timedelta | None, every: timedelta = timedelta(days=1)
    ) -> LearningSchedule | None:
        """None to learn nothing, as is the default with a model from `learn`."""
        if learn_for is None and self.main is None:
            learn_for = timedelta(days=1)
        return (
            LearningSchedule(learn_for.total_seconds(), every.total_seconds())
            if learn_for
            else None
        )

    def refuse_readings(self, command: str) -> None:
        if self.main and not isinstance(self.main, SiteModel):
            raise InputError(
                f"this model judges tables; {command} needs one learned from network traffic, "
                "in captures or logs"
            )

    def refuse_unless_shown_by(self, source: SourceInfo) -> None:
        """A detector that was asked for must not quietly judge nothing."""
        for detector in self.detectors if source.name != "capture" else ():
            if reason := _why_not(detector, source):
                raise InputError(f"the {detector.name} detector {reason}")


def read_models(models: Models) -> JudgingModels:
    read = JudgingModels()
    for given in each_model(models):
        model: Any = load(given)
        name = "a model" if isinstance(given, Model) else str(given)
        if model.kind == "table":
            from flowwarden.network.classifiers.fitting_rows import row_kind_of

            try:
                read.detectors.append(CarriedDetector.of(model, row_kind_of(model)))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        elif read.main is None:
            read.main = model
        else:
            raise InputError(f"{name}: give only one model from `learn`, beside any from `train`")
    if read.detectors and read.main and not isinstance(read.main, SiteModel):
        raise InputError("a model of sensor readings cannot be used together with one from `train`")
    return read


def report_rates(model: SiteModel) -> None:
    for detector in carried_by(model):
        if note := caveat(detector):
            log.warning("%s", note)
        elif rates := detector.rates:
            seen = f"{rates.share:.1%} of {rates.rows:,} normal {detector.kind}"
            log.info("%s flags %s on this site.", detector.title, seen)


def _why_not(detector: CarriedDetector, source: SourceInfo) -> str:
    from flowwarden.network.classifiers.fitting_rows import lacking
    from flowwarden.sources.logs.exported_flows import EXPORT
    from flowwarden.sources.logs.log_rows import LOG_COLUMNS

    if detector.kind != RowKind.FLOWS or not source.sees:
        return f"judges {detector.kind}, which a {source.name} does not give; give it a capture"
    if source.name != EXPORT.name and (missing := lacking(detector.model, LOG_COLUMNS)):
        return (
            f"needs columns that a {source.name} does not give ({listed(missing)}); give it a "
            "capture, or train it on such a log, leaving those out with --drop"
        )
    return ""
