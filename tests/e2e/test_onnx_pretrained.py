"""Published models against ONNX Runtime. They are downloaded, and exported, once."""

import numpy as np
import onnxruntime
import pytest

import ferrule
from benchmarks.pretrained.models import MODELS, difference, sentences

from .onnx_text import outputs_of


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_pretrained(name):
    """One executable takes all the sizes."""
    model = MODELS[name]
    compiled, peer = ferrule.compile(model.fetch()), onnxruntime.InferenceSession(model.fetch())
    for feed in model.feeds():
        inputs = [feed[declared.name] for declared in peer.get_inputs()]
        references = peer.run(None, feed)
        assert difference(outputs_of(compiled, inputs), references) <= model.allowance(feed, references)


@pytest.mark.slow
def test_a_quantised_model_agrees_closely_where_no_rounding_differs():
    """Short sentences have few activations, so most have none on the edge between two levels."""
    path = MODELS["minilm-int8"].fetch()
    compiled, peer = ferrule.compile(path), onnxruntime.InferenceSession(path)
    feeds = [sentences(np.random.default_rng(seed), 2, 4) for seed in range(15)]
    assert np.median([difference([compiled(**feed)], peer.run(None, feed)) for feed in feeds]) < 1e-5
