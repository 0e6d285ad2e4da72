"""Published models against ONNX Runtime. They are downloaded, and exported, once."""

import onnxruntime
import pytest

import ferrule
from benchmarks.pretrained.models import MODELS, difference

from .onnx_text import outputs_of


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_pretrained(name):
    """One executable takes all the sizes."""
    model = MODELS[name]
    compiled, peer = ferrule.compile(model.fetch()), onnxruntime.InferenceSession(model.fetch())
    for feed in model.feeds():
        inputs = [feed[declared.name] for declared in peer.get_inputs()]
        assert difference(outputs_of(compiled, inputs), peer.run(None, feed)) <= model.tolerance
