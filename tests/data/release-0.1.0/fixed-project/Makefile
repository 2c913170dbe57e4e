op.fatbin: op.cu
	nvcc -fatbin -arch=sm_89 -code=sm_89 op.cu
