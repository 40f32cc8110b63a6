"""Divide attacks into the clusters that become modules."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from sdn_guard.detectors.estimator import at_most
from sdn_guard.detectors.model import Shares, as_shares
from sdn_guard.detectors.projection import Points

# Agglomeration needs memory for every pair of rows.
SAMPLE_ROWS = 2000
# Merging stops short of a join that costs this share of the last and dearest one.
_CUT = 0.1
_FUZZY_ROUNDS = 30
_FUZZINESS = 1.3  # at the usual 2, centres in many dimensions run together
_LEAST_MEMBERSHIP = 0.2


def first_centres(points: Points, most: int, draw: np.random.Generator) -> Points:
    """Ward's agglomeration of a sample fixes how many clusters there are, and where."""
    sample = points[at_most(SAMPLE_ROWS, np.arange(len(points)), draw)]
    if len(sample) < 2:
        return sample
    merges = hierarchy.linkage(sample, "ward")
    count = min(int((merges[:, 2] > _CUT * merges[-1, 2]).sum()) + 1, most)
    labels = hierarchy.fcluster(merges, count, "maxclust")
    return np.array([sample[labels == label].mean(axis=0) for label in np.unique(labels)])


def k_means(points: Points, centres: Points) -> Shares:
    """Each point's membership of each cluster: 0 or 1."""
    labels = KMeans(len(centres), init=centres, n_init=1).fit_predict(points)
    memberships: Shares = np.eye(len(centres))[labels]
    return memberships


def c_means(points: Points, centres: Points) -> Shares:
    """Fuzzy memberships, so that clusters overlap. Slight ones are zero."""
    for _ in range(_FUZZY_ROUNDS):
        distances = cdist(points, centres, "sqeuclidean") + 1e-12
        closeness = distances.min(axis=1, keepdims=True) / distances
        memberships = as_shares(closeness ** (1 / (_FUZZINESS - 1)))
        centres = as_shares(memberships.T**_FUZZINESS) @ points
    least = np.minimum(memberships.max(axis=1, keepdims=True), _LEAST_MEMBERSHIP)
    return np.where(memberships >= least, memberships, 0)
