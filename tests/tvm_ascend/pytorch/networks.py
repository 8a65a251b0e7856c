"""Small networks in plain PyTorch, and the checks that their tests share."""

import re

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, x):
        return self.function(x)


class Block(nn.Module):
    def __init__(self, width_in, width, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(width_in, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        shortcut = nn.Conv2d(width_in, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        y += self.downsample(x)
        return self.relu(y)


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(16, 16, 1))
        self.layer2 = nn.Sequential(Block(16, 32, 2))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(32, 10)
        for norm in (each for each in self.modules() if isinstance(each, nn.BatchNorm2d)):
            norm.running_mean.normal_(0, 0.2)
            norm.running_var.uniform_(0.5, 1.5)

    def forward(self, image):
        x = self.maxpool(self.bn1(self.conv1(image)).relu())
        return self.fc(self.avgpool(self.layer2(self.layer1(x))).flatten(1))


class LlamaLayer(nn.Module):
    """Four heads of 16, which share two of keys and values."""

    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(64, 1e-5), nn.RMSNorm(64, 1e-5)
        self.q, self.k, self.v, self.o = (nn.Linear(64, n, False) for n in (64, 32, 32, 64))
        self.gate, self.up = nn.Linear(64, 128, False), nn.Linear(64, 128, False)
        self.down = nn.Linear(128, 64, False)

    def forward(self, x, cos, sin):
        def rotated(heads):
            low, high = heads.chunk(2, -1)
            return heads * cos + torch.cat((-high, low), -1) * sin

        h = self.norm1(x)
        q, k, v = (p(h).unflatten(-1, (-1, 16)).transpose(1, 2) for p in (self.q, self.k, self.v))
        mixed = functional.scaled_dot_product_attention(
            rotated(q), rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.o(mixed.transpose(1, 2).flatten(2))
        h = self.norm2(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(96, 64)
        self.layers = nn.ModuleList([LlamaLayer(), LlamaLayer()])
        self.norm = nn.RMSNorm(64, 1e-5)
        self.lm_head = nn.Linear(64, 96, False)
        self.register_buffer("rates", 1e4 ** (-torch.arange(8) / 8), persistent=False)

    def forward(self, input_ids):
        angles = torch.outer(torch.arange(input_ids.shape[1]).float(), self.rates).repeat(1, 2)
        x = self.embed(input_ids)
        for layer in self.layers:
            x = layer(x, angles.cos(), angles.sin())
        return self.lm_head(self.norm(x))


def resnet():
    """The module, an input, and the nodes that are products."""
    torch.manual_seed(0)
    model = ResNet().eval()
    return model, torch.randn(2, 3, 32, 32), layers_with_products(model)


def encoder_layer():
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval()
    attention = [f"self_attn/{name}" for name in ("MatMul", "MatMul_1", "MatMul_2")]
    return model, torch.randn(2, 12, 64), ["linear1", "linear2", *attention]


def llama():
    torch.manual_seed(0)
    model = Llama().eval()
    attention = [f"layers.{n}/{name}" for n in (0, 1) for name in ("MatMul", "MatMul_1")]
    return model, torch.randint(96, (1, 12)), [*layers_with_products(model), *attention]


def layers_with_products(model):
    return [name for name, each in model.named_modules() if isinstance(each, nn.Conv2d | nn.Linear)]


def assert_close(found, expected, tolerance=1e-2):
    """By the largest difference, over the largest magnitude."""
    found, expected = (
        x.detach().float().numpy() if torch.is_tensor(x) else x.astype("float32")
        for x in (found, expected)
    )
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


def assert_on_the_cube(profile, products):
    on_cube = {n for k in profile.kernels if k.unit in ("cube", "mix") for n in k.nodes}
    unnamed = {n for k in profile.kernels for n in k.nodes if re.search("MatMul|Gemm|Conv", n)}
    assert products and not {*products, *unnamed} - on_cube
    assert [k.nodes for k in profile.kernels if k.unit == "aicpu"] == []
