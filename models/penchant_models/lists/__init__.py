"""What a user is shown: top-N lists, their rules and reasons, similar items and onboarding questions."""

from penchant_models.ranking.query import Cap, Like, Query

__all__ = ["Cap", "Like", "Query"]
