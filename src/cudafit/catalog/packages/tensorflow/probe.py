"""TensorFlow 1 and 2, through the sessions that both have. Eager mode runs the same kernels."""

import numpy
import tensorflow
from probe_base import FellBack, Unsupported

tf = getattr(getattr(tensorflow, "compat", None), "v1", tensorflow)

# Its CPU kernels take only channels-last images, and its filters are height, width, in, out.
TO_IMAGES, FROM_IMAGES = (0, 2, 3, 1), (0, 3, 1, 2)
TO_FILTERS, FROM_FILTERS = (2, 3, 1, 0), (3, 2, 0, 1)


def convolution(images, filters):
    return tf.nn.conv2d(images, filters, [1, 1, 1, 1], "VALID")


class Engine(object):
    def open(self, on_gpu):
        self.device = "/gpu:0" if on_gpu else "/cpu:0"
        # Without soft placement, an operation runs where it is put or not at all.
        self.config = tf.ConfigProto(allow_soft_placement=False)
        self.config.gpu_options.allow_growth = True
        if on_gpu and not self.lists_a_gpu():
            raise FellBack("TensorFlow lists no GPU")

    def lists_a_gpu(self):
        experimental = getattr(getattr(tf, "config", None), "experimental", None)
        if hasattr(experimental, "list_physical_devices"):
            return bool(experimental.list_physical_devices("GPU"))
        from tensorflow.python.client import device_lib

        # The first session settles how memory is taken; the listing alone would take it all.
        with tf.Session(graph=tf.Graph(), config=self.config):
            return any(device.device_type == "GPU" for device in device_lib.list_local_devices())

    def run(self, build, dtype, *arrays):
        arrays = [numpy.array(array, dtype) for array in arrays]
        with tf.Graph().as_default():
            # Constants would be folded, on the CPU, before the graph ran.
            inputs = [tf.placeholder(dtype, array.shape) for array in arrays]
            with tf.device(self.device):
                output = build(*inputs)
            with tf.Session(config=self.config) as session:
                try:
                    return session.run(output, dict(zip(inputs, arrays)))
                except tf.errors.InvalidArgumentError as error:
                    if "no supported kernel for GPU" not in error.message:
                        raise
        raise Unsupported("this TensorFlow has no GPU kernel for it")

    def add(self, dtype, *arrays):
        return self.run(tf.add, dtype, *arrays).tolist()

    def multiply(self, dtype, *arrays):
        return self.run(tf.matmul, dtype, *arrays).tolist()

    def convolve(self, dtype, images, filters):
        arrays = numpy.transpose(images, TO_IMAGES), numpy.transpose(filters, TO_FILTERS)
        return self.run(convolution, dtype, *arrays).transpose(FROM_IMAGES).tolist()

    def solve(self, dtype, *arrays):
        return self.run(tf.matrix_solve, dtype, *arrays).tolist()

    def train(self, dtype, weights, images, wanted, rate):
        def step(weights, images, wanted):
            output = tf.tanh(convolution(images, weights))
            return weights - rate * tf.gradients(output, weights, output - wanted)[0]

        images, wanted = (numpy.transpose(array, TO_IMAGES) for array in (images, wanted))
        weights = self.run(step, dtype, numpy.transpose(weights, TO_FILTERS), images, wanted)
        return weights.transpose(FROM_FILTERS).tolist()
