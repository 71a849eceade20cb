import numpy as np
import pandas as pd
import pytest

from harmonize.data.split import split
from harmonize.errors import InputError
from harmonize.mechanisms import ALFR, MECHANISMS, UAEPUPET, Certified, Mechanism
from harmonize.rows import Group, Labels
from harmonize.sharing import Sharing, protect, share, share_many
from tests.helpers import toy_arguments, toy_split, toy_table


class Spy(Mechanism):
    """Adds 100 more than its training rows had been given, so that a release tells its lineage."""

    iterative = True

    def __init__(self, rounds=1):
        self.rounds = rounds

    def fit(self, X, private, utility, context):
        self.shift, self.rows, self.seed = round(X.mean(), -2) + 100, len(X), context.seed
        return self

    def transform(self, X, persons=None):
        return X + self.shift


def test_each_group_learns_from_the_others_latest_release_with_fresh_weights():
    rounds = share(toy_split(300).groups, Spy(rounds=2), seed=0).rounds
    fits = [fitted for turn in rounds for fitted in turn.values()]
    assert [fitted.shift for fitted in fits] == [100, 200, 300, 400]
    assert len({fitted.seed for fitted in fits}) == 4
    assert {fitted.rows for fitted in fits} == {270}  # a tenth is kept back to choose the round


def test_the_chosen_round_has_the_best_margin_over_both_groups():
    history = pd.DataFrame(
        [(1, 0.5, 0.9), (1, 0.9, 0.9), (2, 0.6, 0.9), (2, 0.6, 0.9), (3, 0.5, 0.6), (3, 0.5, 0.6)],
        columns=["round", "private", "utility"],
    )
    assert Sharing([{"G1": n} for n in "abc"], history).mechanisms == {"G1": "b"}


def test_validation_counts_a_reliably_wrong_attack_as_a_leak():
    class Mirror(Spy):
        def fit(self, X, private, utility, context):
            self.sign = -1 if context.own.name == "G1" else 1
            return self

        def transform(self, X, persons=None):
            return X * self.sign

    history = share(toy_split(600).groups, Mirror(rounds=2), seed=0).history
    assert history["private"].min() > 0.9 and history["utility"].max() < 0.2


@pytest.mark.parametrize("mechanism", [UAEPUPET(steps=10), ALFR(steps=10), Certified(cells=4)])
def test_shuffling_the_withheld_labels_and_auxiliary_rows_changes_no_byte(mechanism):
    table, rng = toy_table(900), np.random.default_rng(1)
    first, second, auxiliary = np.split(np.random.default_rng(0).permutation(900), 3)
    changed = table.copy()
    for rows, columns in ((first, [6, 7]), (second, [8, 9])):
        changed.iloc[rows, columns] = table.iloc[rng.permutation(rows), columns].to_numpy()
    changed.iloc[auxiliary, :6] *= 7

    def published(table):
        parts = split(table, 0, (300, 300, 300))
        fitted = share(parts.groups, mechanism, seed=0).mechanisms
        return [fitted[g.name].transform(g.features).tobytes() for g in parts.groups], parts.truth

    (before, truth), (after, shuffled) = published(table), published(changed)
    assert before == after
    assert (truth["G1"].private != shuffled["G1"].private).any()


def test_a_seed_learns_the_same_alone_and_in_a_stack():
    studies, mechanism = [toy_split(200, s).groups for s in range(3)], UAEPUPET(steps=10, rounds=1)
    stacked = share_many(studies, mechanism, [0, 1, 2])[2].mechanisms["G2"]
    alone = share(studies[2], mechanism, 2).mechanisms["G2"]
    np.testing.assert_allclose(stacked.encoder_, alone.encoder_, atol=1e-5)


def test_each_of_three_groups_learns_from_all_who_hold_its_labels():
    def group(name, rows, *owners):
        labels = Labels(np.arange(rows) % 2, np.arange(rows) % 3)
        return Group(name, np.zeros((rows, 2)), dict.fromkeys(owners, labels))

    groups = [group("a", 10, "b", "c"), group("b", 20, "a"), group("c", 40, "a", "b")]
    assert [m.rows for m in share(groups, Spy(), 0).mechanisms.values()] == [60, 50, 10]
    with pytest.raises(InputError, match="labels of 'c'"):
        share([group("a", 10, "b"), group("b", 20, "a"), groups[2]], Spy(), 0)


def test_a_single_group_learns_from_auxiliary_rows():
    parts = toy_split(400)
    group, labels = parts.groups[0], parts.auxiliary_labels["G1"]
    fitted = protect(group, parts.auxiliary, labels, MECHANISMS["drop"](count=1), 0, b"k")
    assert (fitted.transform(group.features).std(0) > 0).tolist() == [False] + [True] * 5


def test_a_group_cannot_hand_over_its_own_labels():
    with pytest.raises(InputError, match="own labels"):
        Group("a", np.zeros((2, 1)), {"a": Labels(np.zeros(2), np.zeros(2))})


def test_held_out_rows_keep_a_person_together():
    persons = np.random.default_rng(0).integers(50, size=400)
    held = Group("a", np.zeros((400, 1)), {}, persons).held_out(0.2, np.random.default_rng(0))
    assert len(set(persons[held])) == 10 and not set(persons[held]) & set(persons[~held])


SMALL = {"alfr": {"steps": 4}, "uae-pupet": {"steps": 4}, "certified": {"cells": 3}}


@pytest.mark.parametrize("name", [*SMALL, "none", "noise", "drop", "leace", "prediction"])
def test_a_restored_mechanism_releases_the_same_rows(name):
    lesson = toy_arguments(300)
    fitted = MECHANISMS[name](**SMALL.get(name, {})).fit(*lesson)
    released = fitted.transform(lesson.X)
    assert released.shape == lesson.X.shape
    np.testing.assert_array_equal(
        fitted.copy().restore(fitted.state()).transform(lesson.X), released
    )


def test_baselines_do_what_they_say():
    X, private, utility, _ = lesson = toy_arguments()
    noisy, erased, predicted = (
        MECHANISMS[name]().fit(*lesson).transform(X) for name in ("noise", "leace", "prediction")
    )
    assert (noisy - X).std() == pytest.approx(0.7, abs=0.02)
    np.testing.assert_allclose(
        erased[private == 0].mean(0), erased[private == 1].mean(0), atol=1e-4
    )
    assert (
        len(np.unique(predicted, axis=0)) == 2 and ((predicted[:, 1] > 0) == utility).mean() > 0.97
    )
