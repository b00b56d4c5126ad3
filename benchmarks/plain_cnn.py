"""Kim's CNN as a careful PyTorch user would write it: Conv1d, fused Adam, batches by length."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_SORTED_BATCHES = 20  # Rows are sorted within pools of this many batches, so that batches vary.


class PlainCNN(nn.Module):
    """The same network, first weights and norm cap as `tg.CNN()`."""

    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, 300, padding_idx=0)
        self.convolutions = nn.ModuleList(nn.Conv1d(300, 100, k, padding=k - 1) for k in (3, 4, 5))
        self.output = nn.Linear(300, classes)
        nn.init.uniform_(self.embed.weight[1:], -0.25, 0.25)
        for convolution in self.convolutions:
            nn.init.uniform_(convolution.weight, -0.01, 0.01)
            nn.init.zeros_(convolution.bias)
        for tensor in self.output.parameters():
            nn.init.zeros_(tensor)
        self.optimiser = torch.optim.Adam(self.parameters(), fused=True)

    def forward(self, texts: list[Tensor]) -> Tensor:
        return self.output(functional.dropout(self.pooled(texts).relu(), 0.5, self.training))

    def pooled(self, texts: list[Tensor]) -> Tensor:
        """The texts are sorted. A batch that would be mostly padding is split."""
        if len(texts) * len(texts[-1]) > 2 * sum(map(len, texts)) + 5000:
            half = len(texts) // 2
            return torch.cat([self.pooled(texts[:half]), self.pooled(texts[half:])])
        ids = nn.utils.rnn.pad_sequence(texts, batch_first=True)
        vectors = self.embed(ids).transpose(1, 2).contiguous()
        return torch.cat([layer(vectors).max(2).values for layer in self.convolutions], 1)

    def epoch(self, texts: list[Tensor], labels: Tensor, random: np.random.Generator) -> None:
        self.train()
        order, pool = random.permutation(len(texts)).tolist(), 50 * _SORTED_BATCHES
        batches = []
        for start in range(0, len(order), pool):
            rows = sorted(order[start : start + pool], key=lambda row: len(texts[row]))
            batches += [rows[at : at + 50] for at in range(0, len(rows), 50)]
        for number in random.permutation(len(batches)):
            rows = batches[number]
            self.optimiser.zero_grad()
            functional.cross_entropy(self([texts[row] for row in rows]), labels[rows]).backward()
            self.optimiser.step()
            self.output.weight.detach().renorm_(2, 0, 3)

    @torch.inference_mode()
    def predict(self, texts: list[Tensor]) -> np.ndarray:
        self.eval()
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        classes = np.empty(len(texts), np.int64)
        for start in range(0, len(order), 64):
            rows = order[start : start + 64]
            classes[rows] = self([texts[row] for row in rows]).argmax(1).numpy()
        return classes
