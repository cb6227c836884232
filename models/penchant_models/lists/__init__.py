"""What a user is shown: top-N lists, their reasons, similar items and onboarding questions."""

from penchant_models.ranking import Query

__all__ = ["Query"]
