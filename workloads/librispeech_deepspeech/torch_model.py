"""DeepSpeech in PyTorch. Layer names are the official ones."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from algoperf import spec
from algoperf.torch_backend.layers import Rate, dropout
from workloads.librispeech_deepspeech.config import Config
from workloads.speech.torch_layers import (
    FrontEnd,
    Subsample,
    batch_norm,
    layer_norm,
    linear,
    outputs,
)
from workloads.speech.torch_layers import output_parameters as output_parameters


class Normalised(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        if c.batch_norm:
            self.bn_normalization_layer = batch_norm(c, "weight")
        else:
            self.normalization_layer = layer_norm(c)

    def norm(self, x: Tensor, valid: Tensor) -> Tensor:
        if self.config.batch_norm:
            return self.bn_normalization_layer(x, valid)
        return self.normalization_layer(x)


class Recurrent(Normalised):
    def __init__(self, c: Config) -> None:
        super().__init__(c)
        self.lstm = nn.LSTM(c.width, c.width // 2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor, valid: Tensor, lengths: Tensor) -> Tensor:
        x = self.norm(x, valid)
        if x.device.type == "cpu":
            with torch.autocast("cpu", enabled=False):  # Few CPUs have it in bfloat16.
                return self._unpacked(x.float(), lengths)
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], True, total_length=x.shape[1])[0]

    def _unpacked(self, x: Tensor, lengths: Tensor) -> Tensor:
        """The CPU's fused kernel takes no lengths, so each direction runs forward on its own."""
        frames = torch.arange(x.shape[1])
        reverse = torch.arange(len(x))[:, None], (lengths[:, None] - 1 - frames) % len(frames)
        start = [x.new_zeros(1, len(x), self.lstm.hidden_size)] * 2
        forward, backward = (
            torch.lstm(y, start, [*weights], True, 1, 0.0, self.training, False, True)[0]
            for y, weights in zip((x, x[reverse]), self.lstm.all_weights, strict=True)
        )
        return torch.cat([forward, backward[reverse]], -1)


class Dense(Normalised):
    def __init__(self, c: Config) -> None:
        super().__init__(c)
        self.lin = linear(c.width, c.width)

    def forward(self, x: Tensor, valid: Tensor, rate: Rate) -> Tensor:
        activation = getattr(torch, self.config.activation)
        return dropout(activation(self.lin(self.norm(x, valid))) * valid, rate)


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.residual, self.preprocessor = c.residual, FrontEnd(c)
        self.subsample = Subsample(c, "lin", getattr(torch, f"{c.activation}_"))
        self.lstms = nn.ModuleList(Recurrent(c) for _ in range(c.lstm_layers))
        self.ffns = nn.ModuleList(Dense(c) for _ in range(c.dense_layers))
        self.ln = layer_norm(c) if c.batch_norm else nn.Identity()
        self.lin = linear(c.width, c.vocab_size)

    def forward(self, batch: spec.Batch, rate: Rate) -> tuple[Tensor, Tensor]:
        x, valid = self.subsample(*self.preprocessor(batch))
        # Copied to the host once for all layers. Packing refuses a filler row's length of 0.
        x, lengths = dropout(x, rate), valid.sum((1, 2)).long().clamp(min=1).cpu()
        for layers, argument in ((self.lstms, lengths), (self.ffns, rate)):
            for layer in layers:
                y = layer(x, valid, argument)
                x = x + y if self.residual else y
        return outputs(self.lin(self.ln(x)), valid, batch)
