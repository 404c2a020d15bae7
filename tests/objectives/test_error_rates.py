from types import SimpleNamespace

import pytest

from asrkit.formats.vocabulary import Vocabulary
from asrkit.objectives.error_rates import ErrorRates


@pytest.mark.parametrize(("letters", "characters", "errors"), [("ab", 3, 1), ("我们", 2, 0)])
def test_validation_counts_a_space_where_words_are_spaced(letters, characters, errors):
    vocabulary = Vocabulary.of_units([*letters, "<space>"])
    batch = SimpleNamespace(
        transcripts=lambda: [vocabulary.encode([letters[0], "<space>", letters[1]])]
    )
    rates = ErrorRates(vocabulary, characters=True, words=False)
    assert rates.counts(batch) == {"cer": characters}
    assert rates.sums(batch, [vocabulary.encode([*letters])]) == {"cer": errors}
