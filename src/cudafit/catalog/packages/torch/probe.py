"""PyTorch 0.4 and later. It may have been installed without NumPy."""

import traceback

import torch
import torch.nn.functional
from probe_base import FellBack, Unsupported

NOT_BUILT_IN = ("library not found in compilation", "requires compiling PyTorch with")


class Engine(object):
    def open(self, on_gpu):
        if not hasattr(torch, "device"):
            raise Unsupported("the probes need torch 0.4 or later")
        if on_gpu and not torch.cuda.is_available():
            try:
                torch.cuda.init()
            except Exception:
                # is_available() keeps the reason to itself.
                traceback.print_exc()
            raise FellBack("torch.cuda.is_available() is False")
        self.device = torch.device("cuda:0" if on_gpu else "cpu")

    def put(self, dtype, *arrays):
        return [torch.tensor(array).to(self.device).to(getattr(torch, dtype)) for array in arrays]

    def get(self, tensor):
        return tensor.detach().float().cpu().tolist()

    def add(self, dtype, *arrays):
        return self.get(torch.add(*self.put(dtype, *arrays)))

    def multiply(self, dtype, *arrays):
        return self.get(torch.mm(*self.put(dtype, *arrays)))

    def convolve(self, dtype, *arrays):
        return self.get(torch.nn.functional.conv2d(*self.put(dtype, *arrays)))

    def solve(self, dtype, *arrays):
        matrix, sides = self.put(dtype, *arrays)
        try:
            if hasattr(getattr(torch, "linalg", None), "solve"):
                return self.get(torch.linalg.solve(matrix, sides))
            solve = torch.solve if hasattr(torch, "solve") else torch.gesv
            return self.get(solve(sides, matrix)[0])
        except RuntimeError as error:
            if not any(words in str(error) for words in NOT_BUILT_IN):
                raise
        raise Unsupported("this build of torch has no solver")

    def train(self, dtype, weights, images, wanted, rate):
        weights, images, wanted = self.put(dtype, weights, images, wanted)
        weights.requires_grad_()
        miss = torch.tanh(torch.nn.functional.conv2d(images, weights)) - wanted
        ((miss * miss).sum() * 0.5).backward()
        return self.get(weights - rate * weights.grad)
