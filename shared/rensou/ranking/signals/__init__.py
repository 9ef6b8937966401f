"""The signals of `blend`, in groups that share their work. To add a group, list it here."""

from rensou.ranking.signals import (
    base,
    clusters,
    context,
    mentions,
    novelty,
    readers,
    savers,
    sequence,
    sessions,
    tags,
    trending,
    words,
)

GROUPS: tuple[type[base.SignalGroup], ...] = (
    clusters.ClusterSignals,
    savers.SaverSignals,
    tags.TagSignals,
    sequence.SavedNextSignals,
    readers.ReaderSignals,
    sequence.ReadNextSignals,
    words.WordSignals,
    mentions.MentionSignals,
    context.ContextSignals,
    trending.TrendingSignals,
    novelty.NoveltySignals,
    sessions.SessionSignals,
)
SIGNALS = tuple(signal for group in GROUPS for signal in group.signals)
