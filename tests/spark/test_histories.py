import pytest

from tests.histories import MODEL_EDITS, History
from tests.operated import OperatedHistory
from tests.shop import variant


@pytest.mark.parametrize(
    "seed", [0b001101, variant(0b010010)], ids=["feed, ids, subtracting", "vectors, mapping, distinct"]
)
def test_a_short_random_history(spark, tmp_path, seed):
    history = History(spark, tmp_path, seed)

    history.run(4)

    assert history.seen["skip"] and history.seen["full"]
    assert history.ask(1) >= 2


def test_a_random_history_of_members_and_appends_moves_facts(spark, tmp_path):
    history = History(spark, tmp_path, 0b001000)

    history.run(4, ["append", "by_delta_rs", "move_store", "edit_city", "add_store"])

    assert history.seen["update"] and history.done["by_delta_rs"]


def test_a_random_history_of_edits_to_the_model_over_stored_detail(spark, tmp_path):
    history = History(spark, tmp_path, 0b1001000)

    history.run(4, ["append", "move_store", "edit_city", *MODEL_EDITS])

    assert history.seen["index"] and sum(history.done[edit] for edit in MODEL_EDITS) >= 3
    assert history.ask(3) >= 12


@pytest.mark.parametrize(
    "seed", [variant(0b0001000), variant(0b1000110)], ids=["aggregates", "detail, vectors, ids, distinct"]
)
def test_a_random_history_with_an_operator(spark, tmp_path, seed):
    history = OperatedHistory(spark, tmp_path, seed)

    history.run(5, ["append", "move_store", "purge", "freeze", "freeze"], ["hold", "publish", "rollback", "process"])

    assert history.done["freeze"] and history.done["purge"] and history.done["rollback"] + history.done["hold"]
