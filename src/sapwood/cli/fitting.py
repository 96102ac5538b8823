"""``fit``: the main job."""

from sapwood.cli import screen
from sapwood.cli.job import read_job
from sapwood.cli.options import Learning, Reading
from sapwood.cli.outputs import check_outputs
from sapwood.cli.progress import working
from sapwood.cli.settings import make_models
from sapwood.cli.showing import model_facts, say_importance


def fit(learning: Learning, reading: Reading, family: str, out: str | None, as_json: bool) -> None:
    check_outputs({"--out": out}, [learning.table, learning.test])
    job = read_job(learning, reading)
    with working("Fitting"):
        model = make_models([family], job.classify, job.settings)[family].fit(job.X, job.y, job.weight, job.groups)
    if out:
        model.save(out)
    if as_json:
        screen.say_json(model_facts(model))
    else:
        screen.say(model.summary())
        say_importance(model)
