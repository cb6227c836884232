"""Scores items for a user, and finds the top k."""

from penchant_models.ranking.query import ItemFilter, Query, Ranked
from penchant_models.ranking.ranker import Ranker
from penchant_models.ranking.scoring import Scorer, Taste

__all__ = ["ItemFilter", "Query", "Ranked", "Ranker", "Scorer", "Taste"]
