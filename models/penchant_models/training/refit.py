"""A quick retrain after a small change, with the settings that an earlier run found and no validation.

The rating models and the ranker's tables are fitted afresh. The sequence model and the scorer's network, which take
longest and change least, are carried over. So the earlier version must not have seen any data that is to be forgotten.
"""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from penchant_models.evaluation.recent import describe_recent
from penchant_models.fitting.ranker.ranker_fit import action_types
from penchant_models.parallel import PartitionedDataset
from penchant_models.recommender import Recommender
from penchant_models.report import RANKER
from penchant_models.training import search
from penchant_models.training.calibration import Calibration
from penchant_models.training.ranking import fit_to_all
from penchant_models.training.run import SHARES, Progress, Stages, Trained


def can_refit(data: PartitionedDataset, earlier: Recommender) -> bool:
    """Whether the earlier version was validated, on the same kinds of action and for the same goal."""
    now, then = action_types(data), earlier.ranker.types
    return (
        bool(earlier.report.metrics and earlier.report.recent)
        and bool(earlier.models) == bool(len(data.ratings))
        and all(model.scale == data.scale for model in earlier.models.values())
        and list(now.names) == list(then.names)
        and np.array_equal(now.is_goal, then.is_goal)
    )


def refit(data: PartitionedDataset, earlier: Recommender, progress: Progress = lambda *_: None) -> Trained:
    """The report keeps the earlier one's figures."""
    stages, models = Stages(progress, sum(SHARES[name] for name in (*earlier.models, RANKER))), {}
    found = {entry.algorithm: entry.params for entry in earlier.report.leaderboard}
    with threadpool_limits(1):
        for name, old in earlier.models.items():
            recipe = search.recipe_of(name, found[name])
            model = search.train(recipe.start(data, data.ratings), recipe.steps, stages.begin("fitting", name))
            models[name] = Calibration.of(old).apply(model)
        types = replace(action_types(data), worth=earlier.ranker.types.worth)
        ranker = fit_to_all(data, types, stages.begin("fitting", RANKER))
    sequences = earlier.ranker.sequences.renumbered(data.items.find(earlier.items.ids))
    ranker = replace(ranker, sequences=sequences, network=earlier.ranker.network)
    report = earlier.report.model_copy(update={"recent": describe_recent(data, ranker)})
    return Trained(data.items, models, earlier.algorithm, ranker, report)
