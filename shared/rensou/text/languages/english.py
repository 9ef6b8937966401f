"""English, which is split at spaces and punctuation like any language that sets no `script`."""

from rensou.text.languages.base import Language

# `c`, `r` and `go` are omitted deliberately: they name programming languages.
_STOP_WORDS = """
a b d e f g h i j k l m n o p q s t u v w x y z ll re ve
about above across after again against ago all almost along already also although always am among
an and another any anyone anything are aren around as at be became because become becomes been
before being below between both but by can cannot could couldn did didn do does doesn doing don
done down during each eg either else enough etc even ever every few for from further get gets got
had hadn has hasn have haven having he her here hers herself him himself his how however ie if in
including instead into is isn it its itself just least less let like made make makes many may me
might more most mr mrs ms much must my myself neither never no nor not now of off often on once one
only onto or other others our ours ourselves out over own per perhaps quite rather really said same
say says several shall she should shouldn since so some someone something sometimes still such than
that the their theirs them themselves then there therefore these they this those though through
throughout thus to too toward towards two under until up upon us use used uses using very via vs was
wasn we well were weren what whatever when where whether which while who whom whose why will with
within without won would wouldn yet you your yours yourself
"""

ENGLISH = Language(stop_words=frozenset(_STOP_WORDS.split()))
