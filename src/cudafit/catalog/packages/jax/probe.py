"""JAX. An operation runs on the device to which its inputs were committed."""

import jax
import jax.numpy as jnp
import numpy
from probe_base import FellBack


def convolution(images, filters):
    return jax.lax.conv(images, filters, (1, 1), "VALID")


def loss(weights, images, wanted):
    miss = jnp.tanh(convolution(images, weights)) - wanted
    return (miss * miss).sum() * 0.5


class Engine(object):
    def open(self, on_gpu):
        self.device = (jax.devices() if on_gpu else jax.devices("cpu"))[0]
        if on_gpu and self.device.platform not in ("gpu", "cuda"):
            raise FellBack("jax.devices() starts with %r" % self.device)
        self.gradient = jax.jit(jax.grad(loss))

    def run(self, function, dtype, *arrays):
        inputs = [jax.device_put(numpy.array(array, dtype), self.device) for array in arrays]
        return numpy.asarray(function(*inputs)).tolist()

    def add(self, dtype, *arrays):
        return self.run(jnp.add, dtype, *arrays)

    def multiply(self, dtype, *arrays):
        return self.run(jnp.matmul, dtype, *arrays)

    def convolve(self, dtype, *arrays):
        return self.run(convolution, dtype, *arrays)

    def solve(self, dtype, *arrays):
        return self.run(jnp.linalg.solve, dtype, *arrays)

    def train(self, dtype, weights, images, wanted, rate):
        def step(weights, images, wanted):
            return weights - rate * self.gradient(weights, images, wanted)

        return self.run(step, dtype, weights, images, wanted)
