"""For each validity index and each score of a count: whether higher or lower is better."""

_HIGHER = (
    "adjusted_silhouette",
    "calinski_harabasz",
    "fuzzy_silhouette",
    "medoid_silhouette",
    "modified_partition_coefficient",
    "partition_coefficient",
    "pbmf",
    "rise_of_the_cut",
    "standing_apart",
)
_LOWER = (
    "davies_bouldin",
    "fukuyama_sugeno",
    "gd",
    "hard_information",
    "information",
    "kwon",
    "partition_entropy",
    "xie_beni",
)
BETTER = dict.fromkeys(_HIGHER, "higher") | dict.fromkeys(_LOWER, "lower")


def sign(name: str) -> int:
    """The factor that makes a higher value of this criterion the better one."""
    return 1 if BETTER[name] == "higher" else -1
