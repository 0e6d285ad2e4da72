"""Unedited Hugging Face and timm models, against eager PyTorch."""

import pytest
import torch
import transformers

import ferrule
from benchmarks.pytorch import models

from .pytorch import DEVICE, assert_close, compiled, fresh_start, slow_but_for  # noqa: F401

TOLERANCE = 1e-4


def check_generation(model, prompt, count):
    settings = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False, "pad_token_id": 0}
    expected = model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)
    model.forward = compiled(model.forward)
    assert model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings).tolist() == expected.tolist()
    assert len(expected[0, prompt.shape[1] :].unique()) > 2


@pytest.mark.parametrize("name", models.MODELS)
@torch.no_grad()
def test_under_torch_compile(name):
    model, inputs = models.build(name, "tiny", DEVICE)
    assert models.difference(compiled(model)(**inputs), model(**inputs)) < TOLERANCE


@pytest.mark.parametrize("name", slow_but_for(models.MODELS, "gpt2"))
@torch.no_grad()
def test_ahead_of_time(name):
    model, inputs = models.build(name, "tiny", DEVICE)
    found, expected = ferrule.compile(model, inputs, target=DEVICE)(**inputs), model(**inputs)
    assert models.difference(found, expected) < TOLERANCE
    assert isinstance(expected, torch.Tensor) or type(found) is type(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t5", "whisper"])
@torch.no_grad()
def test_with_graph_breaks(name):
    model, inputs = models.build(name, "tiny", DEVICE)
    inputs["use_cache"] = True
    assert models.difference(compiled(model, fullgraph=False)(**inputs), model(**inputs)) < TOLERANCE


@torch.no_grad()
def test_greedy_generation():
    model, inputs = models.build("gpt2", "tiny", DEVICE)
    check_generation(model, inputs["input_ids"][:1], 8)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert", "llama", "resnet"])
def test_gradients(name):
    model, inputs = models.build(name, "tiny", DEVICE)

    def gradients(forward):
        results = models.tensors_in(forward(**inputs))
        return torch.autograd.grad(sum(x.sin().mean() for x in results), list(model.parameters()))

    assert_close(gradients(compiled(model)), gradients(model))


def text(name, *sentences):
    return dict(transformers.AutoTokenizer.from_pretrained(name)(list(sentences), padding=True, return_tensors="pt"))


def pretrained_resnet(name):
    import timm

    return timm.create_model(name, pretrained=True)


STARTS = torch.tensor([[0, 37, 5]])
PRETRAINED = {
    "google-bert/bert-base-uncased": lambda name: text(name, "A ferrule binds the end of a cable.", "So it does."),
    "google-t5/t5-small": lambda name: {
        **text(name, "translate English to German: Good day"),
        "decoder_input_ids": STARTS,
    },
    "google/vit-base-patch16-224": lambda _: {"pixel_values": torch.rand(1, 3, 224, 224)},
    "openai/whisper-tiny": lambda _: {"input_features": torch.rand(1, 80, 3000), "decoder_input_ids": STARTS},
    "resnet50.a1_in1k": lambda _: {"x": torch.rand(1, 3, 224, 224)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PRETRAINED)
@torch.no_grad()
def test_pretrained(name):
    load = transformers.AutoModel.from_pretrained if "/" in name else pretrained_resnet
    model, inputs = load(name).eval().to(DEVICE), {key: x.to(DEVICE) for key, x in PRETRAINED[name](name).items()}
    assert models.difference(compiled(model, fullgraph=False)(**inputs), model(**inputs)) < TOLERANCE


@pytest.mark.slow
@torch.no_grad()
def test_pretrained_greedy_generation():
    name = "openai-community/gpt2"
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The best compiler is", return_tensors="pt").input_ids
    check_generation(transformers.AutoModelForCausalLM.from_pretrained(name).to(DEVICE), prompt.to(DEVICE), 20)
