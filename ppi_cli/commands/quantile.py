from ppi_cli.commands import parsing
from ppi_cli.commands.estimating import Common, run
from ppi_cli.commands.options import Files, Label, Levels, Predictions, Simultaneous
from ppi_cli.request import Columns, Question, Statement


def quantile(
    *,
    files: Files = None,
    label: Label,
    predictions: Predictions = None,
    levels: Levels = None,
    common: Common,
    simultaneous: Simultaneous = False,
) -> None:
    """What is the median label, or any other quantile?

    Example: ppi quantile survey.csv register.parquet -y income -p income_pred -q 0.1,0.5,0.9
    """
    question = Question("quantile", levels=parsing.quantile_levels(levels))
    run(
        files,
        common,
        Columns(label, parsing.names("-p", predictions)),
        question,
        Statement(simultaneous=simultaneous),
    )
