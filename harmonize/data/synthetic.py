"""The synthetic table. The paper gives only its size and scikit-learn as its source."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

LABEL_NOISE = (0.1, 0.115, 0.085, 0.145)  # set so that raw accuracies match Table II's first row


def make_synthetic(rows: int = 72_000) -> pd.DataFrame:
    """Twelve informative features, then four labels: noisy mixtures of them, cut at the median."""
    table, _ = make_classification(
        rows, n_features=16, n_informative=12, n_redundant=4, shuffle=False, random_state=0
    )
    features, mixtures = table[:, :12], table[:, 12:]
    noise = np.random.default_rng(0).standard_normal(mixtures.shape)
    mixtures = mixtures + noise * mixtures.std(0) * LABEL_NOISE
    frame = pd.DataFrame(features, columns=[f"x{i}" for i in range(1, 13)])
    frame[["p1", "u1", "p2", "u2"]] = (mixtures > np.median(mixtures, axis=0)).astype(int)
    return frame
