__global__ void op() {}
