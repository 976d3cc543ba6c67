import pytest

import ouzel


def test_the_map_agrees_with_the_counters_and_the_ledger(mixed_gguf, smallest_budget):
    budget = smallest_budget(mixed_gguf, context=64)
    with ouzel.load(mixed_gguf, memory=budget, context=64) as model:
        model.generate([1, 2, 3], max_tokens=9, ignore_eos=True)
        activity, counters = model.engine.activity(), model.engine.counters()
        sizes = model.plan.needs.inventory.expert_counts

    experts = activity.experts
    assert sum(experts.counts) == len(experts.is_cached) == sum(sizes.values())
    assert experts.hits.sum() == counters.expert_hits
    assert experts.misses.sum() == counters.expert_lookups - counters.expert_hits > 0
    assert 0 < experts.is_cached.sum() * min(sizes) <= activity.spending.experts
    assert (activity.generated_tokens, activity.disk_bytes) == (9, counters.disk_bytes)
    assert 0 < min(activity.spending) <= sum(activity.spending) <= budget


def test_it_answers_in_the_middle_of_a_step_and_not_once_closed(model):
    seen = []
    model.generate([1, 2], max_tokens=1, progress=lambda *_: seen.append(model.engine.activity()))
    assert seen[-1].experts.is_cached.all()

    model.close()
    with pytest.raises(ouzel.OuzelError, match="closed"):
        model.engine.activity()
