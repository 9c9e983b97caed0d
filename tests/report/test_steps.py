import gc
import weakref

from flue_client import events
from flue_client.core.usage import Usage
from flue_client.report.steps import StepNode, StepTree

RUN = events.RunStarted("id", "work", {}, "/repo", False)


def start(step, parent=None, kind="prompt"):
    return events.StepStarted(kind, step, {}, parent, step=step)


def end(step, error_type=None):
    return events.StepFinished(None, error_type, 1.0, error_type=error_type, step=step)


def used(step):
    return events.ModelUsed("model", Usage(requests=1), step=step)


def folded(*happenings, **options):
    tree = StepTree(StepNode, **options)
    for event in happenings:
        tree.add(event)
    return tree


def test_a_map_counts_its_items_and_what_they_spent():
    tree = folded(start("map", kind="map"), events.MapStarted(3, step="map"))
    for item, error in (("a", None), ("b", "ValueError"), ("c", "CancelledError")):
        tree.add(start(item, "map", "item"))
        assert tree.add(start("inner", item)).outermost_map is tree.open["map"]
        for event in (used("inner"), end("inner"), end(item, error)):
            tree.add(event)
    [whole] = tree.open.values()
    assert str(whole.progress) == "3 of 3, 1 failed"
    assert (whole.usage.requests, whole.own_usage.requests) == (3, 0)


def test_a_finished_step_is_not_held():
    tree = folded(start("outer"))
    step = weakref.ref(tree.add(start("inner", "outer")))
    tree.add(end("inner"))
    gc.collect()
    assert step() is None


def test_a_step_that_outlives_its_discarded_parent_takes_its_usage_along():
    tree = folded(RUN, start("outer"), start("inner", "outer"), used("inner"), keep=True)
    old, inner = tree.kept.values()
    for event in (RUN, events.StepsDropped(["outer"]), start("outer"), start("inner", "outer")):
        tree.add(event)
    assert tree.kept["inner"] is inner and inner.parent is tree.kept["outer"]
    assert (old.outcome, old.usage.requests, inner.parent.usage.requests) == ("discarded", 0, 1)
