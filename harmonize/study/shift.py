"""Can two sets of rows be told apart? Every figure borrowed from other rows assumes not."""

import numpy as np
from scipy.stats import mannwhitneyu

from harmonize.audit.analysts import Problem, predict
from harmonize.data.tables import Codec
from harmonize.study.sample import Sample, join

MAX_PEOPLE = 10_000  # from each side
LEVEL = 0.001  # the chance of a false alarm


def tell_apart(a: Sample, b: Sample, codec: Codec, seed: int) -> dict[str, float | bool]:
    """A classifier two-sample test, on the features and on the labels that both sides hold."""
    rng = np.random.default_rng([seed, 2])
    people = min(a.people, b.people, MAX_PEOPLE)
    rows = join([side.one_row_a_person(rng)[np.arange(people)] for side in (a, b)])
    labels = [codes for held in rows.labels.values() for codes in (held.private, held.utility)]
    x = np.column_stack([codec.encode(rows.features), *labels])
    side, train = np.repeat([0, 1], people), np.arange(2 * people) % 2 == 0
    [answer] = predict([Problem(x[train], side[train], x[~train])], seed, ("logistic", "xgboost"))
    found, p = 0.5, 1.0
    for shares in answer.values():
        second, first = (shares[side[~train] == which, 1] for which in (1, 0))
        test = mannwhitneyu(second, first, alternative="greater", method="asymptotic")
        found, p = max(found, test.statistic / len(first) / len(second)), min(p, test.pvalue)
    return {"auroc": float(found), "told_apart": bool(p < LEVEL / len(answer))}
