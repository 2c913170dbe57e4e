"""CuPy. It has no CPU mode to fall back to, and its first operation goes through NVRTC."""

import cupy
import numpy


class Engine(object):
    def open(self, on_gpu):
        cupy.cuda.Device(0).use()

    def run(self, function, dtype, *arrays):
        inputs = [cupy.asarray(numpy.array(array, dtype)) for array in arrays]
        return cupy.asnumpy(function(*inputs)).tolist()

    def add(self, dtype, *arrays):
        return self.run(cupy.add, dtype, *arrays)

    def multiply(self, dtype, *arrays):
        return self.run(cupy.dot, dtype, *arrays)

    def solve(self, dtype, *arrays):
        return self.run(cupy.linalg.solve, dtype, *arrays)
