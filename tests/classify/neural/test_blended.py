import numpy as np
import pytest

import tallygram as tg
from tests.classify.neural.samples import WORDS


@pytest.mark.parametrize("classes", [2, 3])
def test_an_encoder_joins_the_blend(tiny_encoder, tmp_path, classes):
    """Marks between letters are no word features, but the encoder reads them."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=300)
    texts = [
        f"{random.choice(WORDS)}{' []'[n]}{random.choice(WORDS)} {random.integers(999)}"
        for n in labels
    ]
    model = tg.Classifier(pretrained=tiny_encoder).fit(texts, labels)
    assert model.summary_["blend"]["pretrained encoder"] > 0
    assert model.score(texts, labels) > 0.9
    model.save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm")
    np.testing.assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts), atol=1e-5)
    score = loaded.scores(texts[:1]).values[0, 1]
    assert loaded.explain(texts[0], 1).score == pytest.approx(score, abs=1e-3)
