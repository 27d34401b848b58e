from flowwarden.cli.options import Inputs, Output, Scheduler, Seed, Workers
from flowwarden.cli.table_options import (
    Detector,
    FalseAlarms,
    Features,
    Label,
    LabelList,
    Normal,
    with_table_options,
)
from flowwarden.tables.table_settings import GUESS, TableSettings


@with_table_options()
def train(
    inputs: Inputs,
    output: Output,
    label: Label = None,
    normal: Normal = None,
    label_list: LabelList = None,
    detector: Detector = "auto",
    false_alarms: FalseAlarms = 0.01,
    seed: Seed = 0,
    features: Features = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    table: TableSettings = GUESS,
) -> None:
    """Learn from labelled, or partly labelled, tables, flow logs or captures.

    Example: flowwarden train KDDTrain+.txt -o kdd.fwm
    """
    from flowwarden.api.train import train

    train(
        inputs,
        output,
        label=label,
        normal=normal or (),
        label_list=label_list,
        detector=detector,
        false_alarms=false_alarms,
        seed=seed,
        features=features,
        table=table,
        workers=workers,
        scheduler=scheduler,
    )
