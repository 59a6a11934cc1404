"""The variables of the answers to queries."""

from .base import Variable

QUERIED = {
    "distance": Variable(("query", "neighbor"), "distance to the neighbour"),
    "row": Variable(("query", "neighbor"), "the neighbour's reference row, from 0; -1 until computed", -1),
    "log_density": Variable(("query",), "natural log of the Parzen density"),
    "posterior": Variable(("query", "class"), "probability of the class"),
    "label": Variable(("query",), "predicted class, where posterior is not NaN", None),
    "prediction": Variable(("query",), "predicted value of the target"),
}
IDS = {
    "query_id": Variable(("query",), "the query's id in its table", None),
    "neighbor_id": Variable(("query", "neighbor"), "the neighbour's id in the reference", None),
}
