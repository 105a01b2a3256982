import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from pipeline.evaluation.tuning.tuner import SURE_OF_SETTINGS, Verdict


def of_boosters(default, untuned, tuned):
    scores = pd.DataFrame([default, untuned, tuned], ["default", "untuned", "tuned"])
    return Verdict(scores, "catboost", default_may_win=True)


def of_the_default(default, tuned, overlap=1):
    return Verdict(pd.DataFrame([default, tuned], ["default", "tuned"]), "ensemble", overlap)


@pytest.mark.parametrize(
    ("default", "untuned", "tuned", "chosen", "better_settings"),
    [
        ([4, 4], [5, 5], [3, 3], "tuned", "tuned"),
        ([4, 4], [6, 6], [5, 5], "default", "tuned"),
        ([4, 4], [5, 4], [1, 5], "default", "untuned"),
        ([4, 4], [3, 3], [1, 3.5], "untuned", "untuned"),
        ([4, 4], [1, 4], [3, 3], "default", "untuned"),
        ([0, 0], [0, 0], [0, 0], "default", "untuned"),
        ([4], [5], [1], "default", "untuned"),
    ],
)
def test_only_a_steady_gain_changes_the_model(default, untuned, tuned, chosen, better_settings):
    judged = of_boosters(default, untuned, tuned)
    assert (judged.chosen, judged.better_settings) == (chosen, better_settings)
    assert str(judged).startswith("Tuning helped." if chosen == "tuned" else "Tuning did not help.")


def test_new_settings_are_taken_by_a_paired_t_test():
    for default, tuned in np.random.default_rng(0).normal([[10], [9.8]], 1, (40, 2, 12)):
        sure = ttest_rel(tuned, default, alternative="less").pvalue < 1 - SURE_OF_SETTINGS
        assert of_the_default(default, tuned).chosen == ("tuned" if sure else "default")


def test_splits_that_score_the_same_dates_count_for_less():
    assert [of_the_default([4] * 4, [3, 3, 4.5, 4], overlap).chosen for overlap in (1, 3)] == ["tuned", "default"]


def test_the_words_give_both_comparisons():
    assert str(of_boosters([4, 4], [2, 4], [1, 5])) == (
        "Tuning did not help. On the held-out splits, tuned catboost was 25.0% better than the default "
        "(winning 1 of 2 splits), and level with untuned catboost. That is within the reach of luck. "
        "The config keeps the default."
    )
