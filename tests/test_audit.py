"""The audit, on releases whose leak is known."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from harmonize.audit import ATTACKS, Release, Rows, audit, fidelity, information, strongest
from harmonize.audit.analysts import MODELS, Problem, predict
from harmonize.audit.frontier import frontier
from harmonize.audit.metrics import accuracies, auroc, retained, tradeoff

N = 1500


def people(seed, rate=0.5):
    rng = np.random.default_rng(seed)
    return rng, rng.standard_normal((2 * N, 4)), (rng.random(2 * N) < rate).astype(int)


def attack(x, secret, published=None):
    """The first half of the rows is the release, and the second the attacker's queries."""
    halves = [
        Rows(x[half], secret[half], secret[half], None if published is None else published[half])
        for half in (slice(N), slice(N, None))
    ]
    return audit({"r": Release(halves[0], queried=halves[1])}, seed=0)


def test_the_identity_leaks():
    _, x, _ = people(0)
    assert strongest(attack(x, (x[:, 0] > 0).astype(int))).low > 0.93


@pytest.mark.parametrize(("seed", "rate"), [(0, 0.5), (1, 0.5), (2, 0.05)])
def test_noise_does_not(seed, rate):
    _, x, secret = people(seed, rate)
    scores = attack(x, secret)
    majority = max(secret[:N].mean(), 1 - secret[:N].mean())
    assert strongest(scores).low <= majority <= strongest(scores).value + 1e-9 < majority + 0.04
    assert strongest(scores, balanced=True).low <= 0.5


def test_a_label_in_the_xor_of_two_columns():
    _, x, _ = people(0)
    scores = attack(x, ((x[:, 0] > 0) ^ (x[:, 1] > 0)).astype(int))
    assert strongest(scores).value > 0.95 > 0.6 > scores.query("model == 'logistic'")["leak"].max()


def test_every_analyst_reads_a_column_scaled_by_a_millionth():
    _, x, secret = people(0)
    x[:, 2] = 5 + 1e-6 * (secret + 0.1 * x[:, 2])
    assert attack(x, secret).query("not model.str.match('lookup')")["leak"].min() > 0.97


def test_an_inverted_column_fools_the_papers_score_but_not_the_audit():
    _, x, _ = people(0)
    secret = (x[:, 0] > 0).astype(int)
    target, others = Rows(-x[:N], secret[:N], secret[:N]), Rows(x[N:], secret[N:], secret[N:])
    scores = audit({"r": Release(target, others, attacks=["paper"])}, seed=0)
    assert scores.query("model == 'xgboost'")["accuracy"].max() < 0.03
    assert strongest(scores).value > 0.97


def test_fingerprints_of_duplicate_rows():
    rng, x, secret = people(0)
    kinds = rng.integers(400, size=2 * N)
    scores = attack(x[kinds], secret[kinds])
    assert scores.query("model == 'lookup'")["leak"].item() > 0.97


def test_a_rare_label_in_one_cluster_shows_in_balanced_accuracy():
    rng, x, secret = people(0, rate=0.05)
    x[(secret == 1) | (rng.random(2 * N) < 0.15), 0] += 10  # still a minority of that cluster
    scores = attack(x, secret)
    assert strongest(scores).value < 0.96
    assert strongest(scores, balanced=True).value == pytest.approx(0.925, abs=0.025)


def test_a_feature_xor_a_published_label_needs_both():
    rng, x, secret = people(0)
    published = rng.integers(2, size=(2 * N, 1))
    x[:, 0] = secret ^ published[:, 0]
    best = attack(x, secret, published).groupby("attack")["leak"].max()
    assert max(best["adaptive"], best["labels_only"]) < 0.55 and best["adaptive_labels"] == 1


def test_every_attack_and_model_runs_and_the_proxy_reads_through_the_utility():
    rng, x, _ = people(0)
    useful = (x[:, 0] > 0).astype(int)
    secret = useful ^ (rng.random(2 * N) < 0.2)
    target, other = (
        Rows(x[h], secret[h], useful[h], useful[h, None]) for h in (slice(N), slice(N, None))
    )
    scores = audit({"r": Release(target, other, other, other)}, seed=0).query("label == 'private'")
    assert len(scores.groupby(["attack", "model"])) == 2 * (5 * len(MODELS) + 2 * 2)
    assert set(scores["attack"]) == set(ATTACKS)
    best = scores.groupby("attack")["leak"].max()
    assert best[["proxy", "labels_only"]].tolist() == pytest.approx([0.8, 0.8], abs=0.025)


def test_classes_missing_from_training_and_single_classes():
    _, x, _ = people(0)
    labels = np.where(x[:, 0] > 0, 3, 1)
    some, one = predict([Problem(x, labels, x), Problem(x, labels * 0 + 2, x)], 0, MODELS)
    assert min((shares.argmax(1) == labels).mean() for shares in some.values()) > 0.97
    assert all((shares.argmax(1) == 2).all() for shares in one.values())


def test_our_forest_is_as_good_as_scikit_learns():
    rng, x, _ = people(0)
    labels = (x[:, 0] * x[:, 1] + x[:, 2] + 0.5 * rng.standard_normal(2 * N) > 0).astype(int)
    ours = predict([Problem(x[:N], labels[:N], x[N:])], 0, ["forest"])[0]["forest"].argmax(1)
    theirs = RandomForestClassifier(random_state=0).fit(x[:N], labels[:N]).score(x[N:], labels[N:])
    assert (ours == labels[N:]).mean() > theirs - 0.015


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_metrics_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    truth = rng.choice(classes, 500, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    shares = rng.integers(1, 4, (500, classes)) + np.eye(classes)[truth]
    shares /= shares.sum(1, keepdims=True)
    scored = shares[:, 1] if classes == 2 else shares
    assert auroc(truth, shares) == pytest.approx(roc_auc_score(truth, scored, multi_class="ovr"))
    found = accuracies(truth, shares.argmax(1))
    assert found["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(truth, shares.argmax(1))
    )
    renamed = accuracies(truth, (shares.argmax(1) + 1) % classes)
    assert renamed["leak"] == pytest.approx(found["leak"]) and found["leak"] >= found["accuracy"]


def test_tradeoff_metrics_by_hand():
    m_p, m_u = retained(0.6, 0.9), retained(0.8, 0.9)
    assert (m_p, m_u, tradeoff(m_p, m_u)) == pytest.approx((0.25, 0.75, 0.25 / 0.7501))


def test_fidelity_of_known_releases():
    rng, x, _ = people(0)
    x[:, 1] = x[:, 0]
    blank, shuffled = np.zeros_like(x), rng.permuted(x, axis=0)
    assert [fidelity.distortion(x, r) for r in (x, blank, shuffled)] == pytest.approx(
        [0, 1, 2], abs=0.06
    )
    assert [fidelity.marginal_error(x, r) for r in (shuffled, blank)] == pytest.approx(
        [0, 0.5], abs=0.02
    )
    assert fidelity.correlation_error(x, shuffled) == pytest.approx(1 / 6, abs=0.03)
    assert [fidelity.untold_accuracy(x, r, 0) for r in (x, shuffled)] == pytest.approx(
        [1, 0.5], abs=0.04
    )


def test_joint_information_finds_what_no_column_holds():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((16_000, 4))
    secret = (x[:, 0] > 0) ^ (x[:, 1] > 0) ^ (rng.random(len(x)) < 0.1)
    exact = np.log(2) + 0.1 * np.log(0.1) + 0.9 * np.log(0.9)
    [bound] = information.joint_lower_bounds([(x, secret.astype(int))], 0)
    assert exact - 0.1 < bound < exact + 0.03
    assert information.per_column(x, secret, 0) < 0.05
    assert information.per_column(x[:, :1], x[:, 0] > 0, 0) == pytest.approx(np.log(2), abs=0.02)


def test_the_frontier_of_correlated_gaussians():
    """With signs of latent variables θ apart, agreement is 1 − θ/π: the frontier is a line."""
    z = np.random.default_rng(0).standard_normal((20_000, 2))
    u, p = z[:, 0], z @ [np.cos(np.pi / 3), np.sin(np.pi / 3)]
    best = frontier(0.5 + p / 20, 0.5 + u / 20, p > 0, u > 0, np.array([0.52, 0.6, 0.7]))
    assert best == pytest.approx([0.52 + 1 / 3, 0.6 + 1 / 3, 1], abs=0.01)
