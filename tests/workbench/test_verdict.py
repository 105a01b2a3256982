import pandas as pd
import pytest

from pipeline.evaluation.tuning.verdict import Verdict


def verdict(default, untuned, tuned):
    return Verdict(pd.DataFrame([default, untuned, tuned], ["default", "untuned", "tuned"]), "catboost")


@pytest.mark.parametrize(
    ("default", "untuned", "tuned", "chosen", "keeps_tuned_table"),
    [
        ([4, 4], [5, 5], [3, 3], "tuned", True),
        ([4, 4], [6, 6], [5, 5], "default", True),
        ([4, 4], [5, 4], [1, 5], "default", False),
        ([4, 4], [3, 3], [1, 3.5], "untuned", False),
        ([4, 4], [1, 4], [3, 3], "default", False),
        ([0, 0], [0, 0], [0, 0], "default", False),
    ],
)
def test_only_a_win_on_every_split_changes_the_model(default, untuned, tuned, chosen, keeps_tuned_table):
    judged = verdict(default, untuned, tuned)
    assert (judged.chosen, judged.keeps_tuned_table) == (chosen, keeps_tuned_table)
    assert str(judged).startswith("Tuning helped." if chosen == "tuned" else "Tuning did not help.")


def test_the_words_give_both_comparisons():
    assert str(verdict([4, 4], [2, 4], [1, 5])) == (
        "Tuning did not help. On the held-out splits, tuned catboost was 25.0% better than the default "
        "(winning 1 of 2 splits), and level with untuned catboost. That may be luck: only a win on every split "
        "counts. The config keeps the default."
    )
